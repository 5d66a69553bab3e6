"""Shorthand for the scripted model's calls."""

from agentls.testing.model import Call


def edit(path, old, new):
    return Call("edit", {"path": path, "old_string": old, "new_string": new})


def shell(command):
    return Call("shell", {"command": command})


def steps(rig, *replies):
    """Queues one reply for each item, or for each list of items."""
    for reply in replies:
        rig.model.reply(*(reply if isinstance(reply, list) else [reply]))
