"""Shorthand for the scripted model's calls and their inputs."""

import io

from PIL import Image

from agentls.testing.model import Call


def read(path="a.txt", **options):
    return Call("read", {"path": path}, **options)


def write(path):
    return Call("write", {"path": path, "content": "new\n"})


def edit(path, old, new):
    return Call("edit", edit_input(path, old, new))


def edit_input(path, old, new, **more):
    return {"path": path, "old_string": old, "new_string": new, **more}


def shell(command, **options):
    return Call("shell", {"command": command}, **options)


def delegate(*tasks, **options):
    return Call("delegate", {"tasks": list(tasks), **options})


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def picture(format="PNG"):
    Image.new("RGB", (4, 4), "red").save(data := io.BytesIO(), format)
    return data.getvalue()
