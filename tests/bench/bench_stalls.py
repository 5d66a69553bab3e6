"""The longest that a second client waits, while it prompts and is streamed to, during the daemon's heaviest work.

Arguments, if any, are words of the cases to run.
"""

import io
import os
import re
import statistics
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import anyio
from PIL import Image

from agentls.store.store import Store
from agentls.testing import Rig
from agentls.testing.model import Call, Reply
from agentls_protocol._locations import Locations
from agentls_protocol.events import EVENTS
from tests.bench.bench_engine import USAGE, new_session, turn
from tests.bench.bystander import bystander
from tests.bench.measure import cpu_seconds, report
from tests.extensions.servers import add_server, odd_server
from tests.helpers.calls import delegate, edit, read, shell
from tests.helpers.git import commit, git
from tests.helpers.turns import steps

STARS = "*a*a*a*a*a*a*a*a*b"
BIG = "".join(f"value_{n:06} = compute('naïve café', {n:06})  # note\n" for n in range(100_000))
STEPS, SESSIONS, FILES, MANY = 10_000, 10_000, 3000, 30_000


class Bench:
    def __init__(self, agentls, watched, session_id):
        self.agentls, self.watched, self.session_id = agentls, watched, session_id

    async def call(self, name, method, /, **params):
        if method.startswith(("session.", "changes.", "input.", "worktree.")) and method != "session.list":
            params.setdefault("sessionId", self.session_id)
        async with self.watched(name):
            return await self.agentls.client.call(method, **params)

    async def turn(self, name, *replies):
        steps(self.agentls, *replies)
        async with self.watched(name):
            await turn(self.agentls, self.session_id)
        self.agentls.model.requests.clear()

    async def use(self, name, tool, status="completed", **arguments):
        await self.turn(name, Call(tool, arguments))
        page = await self.agentls.client.call("session.messages", sessionId=self.session_id, order="desc", limit=2)
        [call] = page["items"][1]["parts"]
        assert call["status"] == status, call.get("error")


async def repeat_log(agentls, session_id, after, targets):
    """Writes the session's later events again for each target, with new ids: real turns would take minutes."""
    await agentls.kill()
    store = Store(Path(Locations(agentls.env).database))
    with closing(store.db), store.db.atomic():
        events = store.log.read(session_id, after, -1)
        for number, target in enumerate(targets):
            renamed = (re.sub(r'"((?:msg|prt|part|note|call)_\w+)"', rf'"\1_{number}"', each.json) for each in events)
            pairs = zip(events, renamed, strict=True)
            store.log.append(target, *(EVENTS[each.type].model_validate_json(data) for each, data in pairs))
    await agentls.restart()


async def patterns(bench):
    agentls = bench.agentls
    agentls.seed({f"{'a' * 60}{n}": "x\n" for n in range(5000)})
    await bench.use("`glob` with many stars, on 5,000 files", "glob", pattern=f"!{STARS}")
    await bench.use("`grep` with that glob", "grep", pattern="x", glob=f"!{STARS}")
    agentls.seed({".gitignore": "\n".join([STARS, *(f"*.x{n}" for n in range(2000))])})
    await (await agentls.editor()).open("a" * 60, "x")
    await bench.use("`grep` under an ignore file with it and 2,000 more", "grep", pattern="x")
    await bench.use("A command under that file", "shell", command="true")
    rules = [f"{action}:{STARS}{n}" for n in range(50) for action in ("read", "shell")]
    hook = f'[[hooks.before_tool]]\ncommand = "true"\ntools = ["{STARS * 10}"]'
    agentls.configure(f"permissions.deny = {rules}\nagents.build.tools = {[STARS * 10, '*']}\n{hook}")
    await bench.use("`glob` under 100 such rules, a tools list and a hook", "glob", pattern="*")
    await bench.use("A command that names 200 files under them", "shell", command=": *a[12]??")


async def buffers(bench):
    agentls = bench.agentls
    editor = await agentls.editor()
    for codec, ending, saved in (("utf-8", "\n", "\n"), ("latin-1", "\n", "\n"), ("utf-8", "\n", "\r\n")):
        name = f"{codec}{' CRLF' * (saved != ending)}"
        agentls.seed({name: BIG.replace("\n", saved).encode(codec)})
        async with bench.watched(f"Opening a 5 MB buffer, {name}"):
            await editor.open(name, BIG, codec=codec)
        async with bench.watched("Typing in it"):
            await editor.splice(name, 0, 0, "#")
        await bench.use("Reading it unsaved", "read", path=name)
        await bench.use("Searching it", "grep", pattern="value_099")
        await bench.use("Editing it", "edit", path=name, old_string="value_050000", new_string="é")
        async with bench.watched("Saving it"):
            await editor.save(name)
        await bench.use("Editing and saving it", "edit", path=name, old_string="value_060000", new_string="é")
        agentls.seed({name: f"{BIG}more\n".replace("\n", saved).encode(codec)})
        async with bench.watched("Typing in it once it has changed on disk"):
            await editor.splice(name, 0, 0, "#")
        await bench.use("Reading it then", "read", path=name)
        await editor.close(name)


async def diffs(bench):
    agentls = bench.agentls
    agentls.seed({"big": BIG, "medium": BIG[:1_900_000], "small": "a\nb\n" * 15_000})
    everywhere = {"old_string": "note", "new_string": "remark", "replace_all": True}
    await bench.use("Changing every line of 5 MB", "edit", path="big", **everywhere)
    await bench.use("Missing in it", "edit", "failed", path="big", old_string="valu_1 =  x", new_string="")
    await bench.use("Changing every line of 1.9 MB", "edit", path="medium", **everywhere)
    await bench.use("Of 60 kB of short lines", "edit", path="small", **everywhere | {"old_string": "a"})
    for method in ("changes.list", "changes.revert", "changes.restore", "changes.keep", "session.messages"):
        await bench.call(f"`{method}` of those", method)


async def described_diffs(bench):
    agentls, key = bench.agentls, bench.session_id
    texts = {"short lines": "a b\n" * 15_000, "every other line": "a b\nb\n" * 15_000, "code": BIG[:95_000]}
    agentls.seed(texts)
    await agentls.client.call("session.subscribe", sessionId=key)
    await agentls.client.call("session.watch")
    everywhere = {"old_string": "a", "new_string": "c", "replace_all": True}
    for name in texts:
        await bench.use(f"Telling a subscriber of an edit of {name}", "edit", path=name, **everywhere)
    await bench.call("A page of five messages with such edits", "session.messages", order="desc", limit=5)
    await bench.call("Subscribing from before them", "session.subscribe", afterSeq=0)
    await agentls.client.call("session.update", sessionId=key, mode="ask")
    steps(agentls, Call("edit", {"path": "short lines", **everywhere, "old_string": "c", "new_string": "a"}))
    async with bench.watched("Asking for such an edit"):
        await agentls.client.call("session.prompt", sessionId=key, text="Go on.")
        while not (await agentls.client.call("ask.list"))["items"]:
            await anyio.sleep(0.1)


async def long_lsp_messages(bench):
    agentls = bench.agentls
    agentls.seed({"a": "x\n" * MANY + "end\n", "huge": BIG * 3 + BIG[: len(BIG) // 2], "small": "x\n" * 1000})
    await (editor := await agentls.editor()).open("a")
    editor.lint = lambda text: ((line + 1, "Unknown name") for line in range(MANY))
    await bench.use(f"{MANY:,} diagnostics from an editor", "diagnostics", path="a")
    await bench.use("And after an edit", "edit", path="a", old_string="end", new_string="last")
    editor.lint = lambda text: ()
    places = ({"line": line, "character": 0} for line in range(MANY))
    changes = [{"range": {"start": place, "end": place}, "text": "y"} for place in places]
    document = {"uri": editor.uri("a"), "version": 9}
    async with bench.watched(f"{MANY:,} changes in one message"):
        await editor.notify("textDocument/didChange", textDocument=document, contentChanges=changes)
        await editor.call("daemon.status")

    async def refuse(params):
        return {"applied": False}

    editor.handlers["workspace/applyEdit"] = refuse  # it would take minutes to make them
    await bench.use("Sending it as many", "edit", "failed", path="a", old_string="x", new_string="z", replace_all=True)
    await bench.use(
        "Editing 20 MB on disk", "edit", path="huge", old_string="value_05000", new_string="é", replace_all=True
    )
    await bench.use("Every line of that", "edit", path="huge", old_string="note", new_string="n", replace_all=True)
    await bench.use("Adding 19 MB", "edit", path="small", old_string="x", new_string="y" * 19_000, replace_all=True)


async def navigation(bench):
    agentls = bench.agentls
    agentls.seed({"big": BIG, **{f"{n}.py": "old\n" * (MANY // 300) for n in range(300)}})
    editor = await agentls.editor()
    ends = [[{"line": line, "character": at} for at in (0, 3)] for line in range(MANY // 300)]
    places = [{"uri": editor.uri(f"{n}.py"), "range": {"start": a, "end": b}} for n in range(300) for a, b in ends]

    async def answer(params):
        if params["action"] == "rename":
            return {"edits": [place | {"newText": "new"} for place in places]}
        return {"locations": places}

    editor.handlers["editor.navigate"] = answer
    name = f"{MANY:,} references to a symbol in 5 MB"
    await bench.use(name, "navigate", action="references", path="big", symbol="value_099999")
    await bench.use("As many symbols in a folder", "navigate", action="symbols", path=".", symbol="old")
    await bench.use(
        "Renaming them in 300 files", "navigate", action="rename", path="0.py", symbol="old", new_name="new"
    )


async def large_repository(bench):
    agentls = bench.agentls
    commit(agentls, {"a": "x\n"})
    head, blob = git(agentls.workspace, "rev-parse", "HEAD", "HEAD:a").split()
    git(agentls.workspace, "pack-refs", "--all")
    with open(agentls.workspace / ".git/packed-refs", "a") as refs:
        refs.writelines(f"{head} refs/tags/v{n:06}\n" for n in range(500_000))
    await bench.turn("A step in a repository with 500,000 refs")
    await bench.use("An edit there", "edit", path="a", old_string="x", new_string="y")
    await bench.use("A command there", "shell", command="echo z > a")
    await bench.call("Listing its changes", "changes.list")
    entries = "".join(f"100644 {blob}\t{n // 100}/{n}.py\n" for n in range(300_000))
    subprocess.run(["git", "update-index", "--index-info"], cwd=agentls.workspace, input=entries.encode(), check=True)
    bench.session_id = await new_session(agentls)
    await bench.turn("A first step with 300,000 files in git's index")
    await bench.use("A command then", "shell", command="echo x > a")
    await bench.use("A search then", "grep", pattern="x")
    await bench.call("Finding a file then", "file.search", workspace=str(agentls.workspace), query="12py")


async def images_and_output(bench):
    agentls = bench.agentls
    Image.frombytes("RGB", (2400, 2400), os.urandom(3 * 2400**2)).save(png := io.BytesIO(), "PNG", compress_level=0)
    agentls.seed({"a.png": png.getvalue(), "old": BIG.encode("latin-1")})
    await bench.use("Reading a 17 MB image", "read", path="a.png")
    await bench.use("Reading 5 MB of Latin-1 from disk", "read", path="old")
    await bench.use("A command that prints them", "shell", command="cat old")
    await bench.use("In colour, with CRLF", "shell", command=r"sed 's/.*/\x1b[1m&\x1b[0m\r/' old")


async def long_session(bench):
    agentls, key = bench.agentls, bench.session_id
    agentls.seed({f"{n}.txt": BIG[:1000] for n in range(7)})
    after = (await agentls.client.call("session.messages", sessionId=key))["seq"]
    calls = [*(read(f"{n}.txt") for n in range(7)), edit("0.txt", "value_000003", "three"), shell("cat 1.txt")]
    steps(agentls, *([f"Now step {number}, which needs a few words.", call] for number, call in enumerate(calls)))
    await turn(agentls, key)
    await repeat_log(agentls, key, after, [key] * (STEPS // 10))
    await bench.call(f"Of {STEPS:,} steps: the use of its context", "session.usage")
    await agentls.restart()
    await bench.turn("Its first step after a restart")
    await bench.turn("Its next")
    page = await bench.call("A page of 1,000", "session.messages", limit=1000)
    await bench.call("The last page", "session.messages", order="desc", include=["notice", "artifact"])
    await bench.call("Subscribing from its start", "session.subscribe", afterSeq=0)
    await agentls.client.call("session.unsubscribe", sessionId=key)
    for form in ("markdown", "json"):
        await bench.call(f"Exporting it as {form}", "session.export", format=form)
    await bench.call("Its earlier prompts", "draft.list", workspace=str(agentls.workspace), limit=1000)
    await bench.call("Searching it", "session.list", query="step few words val")
    await bench.call("What it cost", "usage.list")
    fork = await bench.call("Forking it", "session.fork")
    await bench.call("Verifying both", "daemon.verify")
    async with bench.watched("Compacting it"):
        await agentls.client.call("session.compact", sessionId=key)
        assert (await agentls.client.call("session.wait", sessionId=key))["outcome"] == "completed"
    second = [message["id"] for message in page["items"] if message["type"] == "user"][1]
    await bench.call("Rewinding it to its start", "session.rewind", messageId=second)
    await bench.call("Deleting the fork", "session.delete", sessionId=fork["id"])


async def many_sessions(bench):
    agentls = bench.agentls
    await turn(agentls, key := await new_session(agentls), "Mend the bug in the parser")
    await repeat_log(agentls, key, 0, (f"ses_{number}" for number in range(SESSIONS)))
    await bench.call(f"Of {SESSIONS:,} sessions: listing 1,000", "session.list", limit=1000, overview=True)
    await bench.call("Searching them", "session.list", query="mend the bug in the parser")
    await bench.call("Finding those that wait", "session.list", waiting=True)
    await bench.call("Their earlier prompts", "draft.list", workspace=str(agentls.workspace), limit=1000)
    await bench.call("What they cost", "usage.list")
    await bench.call("Forking one", "session.fork")
    await bench.call("Deleting one", "session.delete")
    await bench.call("Verifying them", "daemon.verify")
    await bench.call("The doctor", "daemon.doctor", workspace=str(agentls.workspace))


async def queued_prompts(bench):
    agentls, costs = bench.agentls, []

    async def queue(key, count, delivery):
        for _ in range(count):
            await agentls.client.call("session.prompt", sessionId=key, text="Go on.", delivery=delivery, run=False)

    for count in (*[100] * 5, 1000, *[100] * 5):  # one short run is too noisy to divide by
        key, began = await new_session(agentls), cpu_seconds(agentls.pid)
        await queue(key, count, "queue")
        await agentls.client.call("session.resume", sessionId=key)
        costs.append(cpu_seconds(agentls.pid) - began)
    ratio = costs.pop(5) / statistics.mean(costs)
    report("The CPU for queueing and running 1,000 prompts, against 100", ratio, "times", target=12)
    for delivery in ("steer", "queue"):
        async with bench.watched(f"Sending 1,000 prompts to {delivery}"):
            await queue(bench.session_id, 1000, delivery)
        await bench.call("Listing them", "input.list")
        await bench.call("Running them", "session.resume")


async def many_files(bench):
    agentls = bench.agentls
    commit(agentls, {f"{n // 100}/{n}.py": f"{n}\n{BIG[:2000]}" for n in range(FILES)})
    await bench.use(f"A command that changes {FILES:,} files", "shell", command="sed -i s/value_000003/three/ */*.py")
    await bench.use("Listing a folder", "read", path=".")
    await bench.call("Finding a file", "file.search", workspace=str(agentls.workspace), query="12py")
    for method in ("watch", "list", "keep", "unkeep", "revert", "restore"):
        await bench.call(f"`changes.{method}` of those", f"changes.{method}")
    await bench.call("Deleting their session", "session.delete")
    async with bench.watched("Making a worktree of them"):
        made = await agentls.client.call("session.create", workspace=str(agentls.workspace), mode="all", worktree=True)
    bench.session_id = made["id"]
    await bench.use("Changing them there", "shell", command="sed -i s/value_000009/nine/ */*.py")
    for method in ("diff", "apply", "discard"):
        await bench.call(f"`worktree.{method}` of that", f"worktree.{method}")


async def large_messages(bench):
    agentls = bench.agentls
    agentls.seed({f"{n}.txt": BIG[: 10_000 + n] for n in range(100)})
    await bench.turn("A reply of 250 kB", BIG[:250_000])
    await bench.turn("A step with 100 reads of 10 kB", [read(f"{n}.txt") for n in range(100)])
    await bench.use("Writing a file of 250 kB", "write", path="new.txt", content=BIG[:250_000])
    await bench.turn("Eight children", delegate(*"abcdefgh"))
    async with bench.watched("A prompt of 400 kB"):
        await turn(agentls, bench.session_id, BIG[:400_000])
    for method in ("session.messages", "session.export", "session.fork", "session.delete"):
        await bench.call(f"`{method}` of those", method)
    bench.session_id = await new_session(agentls)
    async with bench.watched("A prompt at the limit, 4 MB"):
        await turn(agentls, bench.session_id, BIG[:3_900_000])
    await bench.call("Searching it", "session.list", query="value_070000")
    for method in ("session.messages", "session.fork", "session.delete"):
        await bench.call(f"`{method}` of it", method)


async def first_uses(bench):
    agentls = bench.agentls
    notebook = '{"cells": [{"cell_type": "raw", "metadata": {}, "source": "x"}], "metadata": {}, "nbformat": 4, '
    agentls.seed({"a.ipynb": notebook + '"nbformat_minor": 4}', ".agents/skills/a/SKILL.md": "---\nname: a\n---\nb"})
    await bench.turn("The first skill")
    async with bench.watched("The first editor"):
        await agentls.editor()
    await bench.use("The first command", "shell", command="echo a | cat")
    await bench.use("The first search", "grep", pattern="x", glob="*.py")
    await bench.use("The first edit of a notebook", "edit", path="a.ipynb", old_string="x", new_string="y")
    await bench.use("The first cell", "cell", code="1")
    await bench.use("The first fetch", "fetch", "failed", url=agentls.model.base_url("openai-chat"))
    add_server(agentls, "odd", command=odd_server())
    await bench.turn("The first MCP server")
    for method in ("model.list", "provider.list", "command.list", "mcp.list", "rule.list", "daemon.doctor"):
        await bench.call(f"`{method}`", method, workspace=str(agentls.workspace))
    await bench.call("`rpc.discover`", "rpc.discover")
    await bench.call("The first schema", "session.prompt", text="Go", outputSchema={"type": "string"}, run=False)
    await bench.call("The first prices", "session.update", model="anthropic/claude-sonnet-4-5")


async def at_rest(bench):
    async with bench.watched("Nothing else"):
        await anyio.sleep(3)


CASES = (
    *(at_rest, patterns, buffers, diffs, described_diffs, long_lsp_messages, images_and_output, large_messages),
    *(navigation, long_session, many_sessions, queued_prompts, many_files, large_repository, first_uses),
)


async def run(case, folder):
    async with Rig.open(folder) as agentls, bystander(agentls) as watched:
        agentls.model.check = False
        agentls.model.respond(lambda request: agentls.model.requests.clear() or Reply("Done.", usage=USAGE))
        agentls.configure('mode = "all"')
        await turn(agentls, session_id := await new_session(agentls))
        await case(Bench(agentls, watched, session_id))


async def main():
    for case in CASES:
        if any(word in case.__name__ for word in sys.argv[1:] or [""]):
            with tempfile.TemporaryDirectory() as folder:
                await run(case, folder)


if __name__ == "__main__":
    anyio.run(main)
