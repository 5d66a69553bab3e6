"""Builds a store with the present code, for every later release to open.

An archive holds the daemon's data as a crash would leave it, the workspaces, and what the daemon answered about them.
"""

import getpass
import json
import shutil
import sqlite3
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import anyio

from agentls.store.store import Store
from agentls.testing import Rig
from agentls.testing.model import Call, Gate, Hosted, Reasoning
from agentls_protocol.events import EVENTS, SessionRewound
from tests.helpers.calls import edit, shell, write
from tests.helpers.checks import refusal
from tests.helpers.git import git
from tests.helpers.turns import play, steps, trust
from tests.helpers.workflow import PLAN, finding, report
from tests.releases import ROOT

_NEUTRAL = Path("/tmp/agentls-example")
_KEPT = (
    "workspace/**/*",
    "project/**/*",
    "home/agentls.db",
    "home/secrets.json",
    "home/trust/*",
    "home/worktrees/**/*",
)
JOB = Call("shell", {"command": "sleep 300", "background": True})
_PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


async def _work(agentls):
    """Edits, asks, a command, a cell, a child and review."""
    model, chat = agentls.model, await agentls.chat(title="Größe 🚀")
    await chat.call("context.put", key="ticket", value={"number": 7, "labels": ["bug", None]})
    await chat.call("context.put", key="passing", value=1)
    await chat.call("context.remove", key="passing")
    todo = Call("todo", {"todos": [{"text": "Rename", "status": "done"}]})
    model.reply(Reasoning("Hm."), "Looking.", Hosted("web_search", {"query": "names"}, result="Found."), todo)
    model.reply(edit("a.py", "one", "uno"), edit("a.py", "nine", "nueve"), edit("a.py", "absent", "x"))
    model.reply("Renamed the numbers.")
    attachments = [{"type": "file", "path": "a.py"}, {"type": "image", "data": _PIXEL, "mediaType": "image/png"}]
    await chat.send("Translate", id="first", attachments=attachments)
    await chat.answer("always")
    await chat.call("session.update", mode="all")
    model.reply(
        Call("shell", {"command": "yes long | head -9000; rm old.txt; echo new > new.txt; truncate -s 3M big.bin"}),
        Call("cell", {"code": "host.save_artifact('table.csv', 'a,b'); host.save_artifact('table.csv', 'c,d');"}),
        Call("delegate", {"tasks": ["Change b.py"]}),
    )
    model.reply(edit("b.py", "b", "c"))
    model.reply("Changed.")
    model.reply(edit("long.txt", "first", "1st"))  # long enough for its versions to be packed
    model.reply(Call("submit", {"count": 2}))
    schema = {"type": "object", "properties": {"count": {"type": "integer"}}}
    assert (await chat.send("Go on", output_schema=schema)).output == {"count": 2}
    (agentls.workspace / "big.bin").unlink()
    await chat.call("changes.keep", path="b.py")
    await chat.call("changes.revert", path="new.txt")
    await chat.call("changes.restore")
    await chat.call("changes.revert", path="old.txt")
    return chat


async def _talk(agentls, chat):
    """Compaction, forks, a rewind, a job, failures and the inbox."""
    model = agentls.model
    model.reply("## Objective\nSpanish numbers.")
    await chat.call("session.wait", input_id=(await chat.call("session.compact"))["id"])
    fork = await agentls.chat(session_id=(await chat.call("session.fork"))["id"])
    model.reply("A wrong turn.")
    await fork.send("Try this", id="wrong")
    await fork.call("session.rewind", message_id="wrong")
    await fork.call("session.fork")

    for reply in (PLAN, "Built.", report(finding("b.py", 1), finding("a.py", 1))):
        model.reply(reply)
    for words in ("/plan More", "/approve", "/review", "/dismiss 1"):
        assert (await chat.send(words)).outcome == "completed"
    await play(agentls, await agentls.chat(), PLAN, prompt="/plan Later")

    serving = await agentls.chat(mode="all")
    model.reply(JOB)
    model.reply("It runs.")
    await serving.send("Serve")
    await serving.call("job.stop", job_id=(await serving.call("job.list"))["items"][0]["id"])

    other = await agentls.chat()
    await other.call("session.wait", input_id=(await other.call("session.compact"))["id"])
    model.fail(429, "slow down", retry_after=30)
    await other.start("Hurry")
    await other.events.until("retry.scheduled")
    held = await other.start("Then this", delivery="queue", hold=True)
    await other.call("session.interrupt")
    await other.call("input.withdraw", input_id=held)
    await other.call("input.withdraw", input_id=await other.start("Never mind", run=False))
    agentls.configure('[[hooks.turn_end]]\ncommand = "echo no; false"')
    for _ in range(4):
        model.reply("Finished.")
    await other.send("Finish")
    agentls.configure("hooks.turn_end = []")
    await other.start("For later", run=False, delivery="queue")


async def _set_up(agentls):
    """Trust, a stored key, and rules of the other scopes."""
    agentls.seed({".agentls/config.toml": 'permissions.allow = ["shell:echo trusted"]\n'})
    await trust(agentls)
    await agentls.client.call("provider.login", provider="groq", key="gsk_example", keyring=False)
    chat = await agentls.chat()
    steps(agentls, shell("echo session"), shell("echo user"), "Saved.")
    await chat.send("Save rules")
    for scope in ("session", "user"):
        await chat.answer("always", scope=scope)


async def _work_apart(agentls):
    """In another project: a worktree that is discarded, and one of whose two changes one is applied."""
    (project := agentls.workspace.with_name("project")).mkdir()
    for name in ("applied.txt", "unapplied.txt"):
        (project / name).write_text("old\n")
    for arguments in (["init", "-b", "main", "--template="], ["add", "."], ["commit", "-m", "First"]):
        git(project, *arguments)
    agentls.configure("worktree.mount = false")  # not every machine can
    await (await agentls.chat(workspace=project, worktree=True)).call("worktree.discard")
    chat = await agentls.chat(workspace=project, worktree=True, mode="all")
    await play(agentls, chat, shell("echo new | tee applied.txt unapplied.txt"))
    await chat.call("worktree.apply", paths=[str(project / "applied.txt")])


async def _crash(agentls):
    """Leaves what a later release must settle: a job, an ask, a reply, a revert, a rewind and a deletion."""
    await play(agentls, await agentls.chat(mode="all"), JOB)
    deleted, rewound, reverting = [await agentls.chat(mode="edits") for _ in range(3)]
    await rewound.send("Take this back", id="regretted")
    await play(agentls, reverting, write("draft.txt"))
    await play(agentls, reverting, edit("draft.txt", "new", "newer"))
    agentls.model.reply(shell("true"), "Cut sho", Gate())
    unfinished = await agentls.chat()
    await unfinished.send("Unfinished")
    with closing(sqlite3.connect(agentls.home / "agentls.db")) as db:
        while ("Cut sho",) not in db.execute("SELECT text FROM checkpoints").fetchall():
            await anyio.sleep(0.05)
    assert not await agentls.problems()

    editor = await agentls.editor()
    editor.handlers["workspace/applyEdit"] = lambda params: anyio.sleep_forever()
    await editor.open("draft.txt")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(refusal, reverting.call("changes.revert", last=True))
        await editor.until("workspace/applyEdit")
        await agentls.kill()

    store = Store(agentls.home / "agentls.db")  # with no daemon to sweep up after these
    store.log.append(rewound.id, SessionRewound(message_id="regretted"))
    store.delete(deleted.id)
    store.db.close()
    return unfinished.id


def tables(db):
    """Without those that SQLite keeps for itself and for the search index."""
    names = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
    return [name for (name,) in names if not name.startswith(("sqlite_", "search_"))]


async def _answers(agentls):
    found = []

    async def note(method, **params):
        found.append({"method": method, "params": params, "result": await agentls.client.call(method, **params)})
        return found[-1]["result"]

    await note("rule.list", workspace=str(agentls.workspace))
    assert (await note("trust.get", workspace=str(agentls.workspace)))["trusted"]
    assert (await note("session.list", query="renamed"))["items"]
    logs, sessions = {}, list((await agentls.client.call("session.list"))["items"])
    for session in sessions:
        key = session["id"]
        sessions += (await note("session.list", parentId=key))["items"]
        logs[key] = [event.model_dump() for event in (await agentls.record(key)).all]
        for method in ("session.get", "session.messages", "session.wait", "input.list", "context.list", "changes.list"):
            await note(method, sessionId=key)
        await note("review.get", sessionId=key)
        await note("rule.list", sessionId=key, workspace=session["workspace"])
        if "worktree" in session:
            await note("worktree.diff", sessionId=key)
        blobs = [artifact["blob"] for artifact in (await note("artifact.list", sessionId=key))["items"]]
        for event in logs[key]:
            blobs += (attached["blob"] for attached in event["data"].get("input", {}).get("attachments", ()))
            blobs += filter(None, [event["data"].get("details", {}).get("fullOutput")])
        for blob in blobs:
            await note("blob.get", sessionId=key, blob=blob)
    missing = EVENTS.keys() - {event["type"] for log in logs.values() for event in log}
    assert not missing, f"The store has no {sorted(missing)}: add what logs them."
    return {"workspace": str(agentls.workspace), "answers": found, "logs": logs, "keys": ["groq"]}


async def build(folder, target):
    async with Rig.open(folder) as agentls:
        agentls.use_wire("anthropic")
        numbers = "\n".join(["one", *"2345678", "nine", ""])
        agentls.seed({"a.py": numbers, "b.py": "b\n", "old.txt": "old\r\n", "AGENTS.md": "Be brief.\n"})
        agentls.seed({"long.txt": "first\n" + "filler\n" * 200})
        await _set_up(agentls)
        await _work_apart(agentls)
        await _talk(agentls, await _work(agentls))
        record = await _answers(agentls)
        record["unfinished"] = await _crash(agentls)
    with closing(sqlite3.connect(agentls.home / "agentls.db")) as db:
        empty = [name for name in tables(db) if not db.execute(f"SELECT 1 FROM {name}").fetchone()]
        assert not empty, f"The store has no rows in {empty}: add what fills them."
        db.execute("VACUUM")
    top = agentls.workspace.parent
    files = {"record.json": json.dumps(record).encode()}
    for path in sorted(path for pattern in _KEPT for path in top.glob(pattern) if path.suffix != ".sample"):
        files[f"{path.relative_to(top)}{'/' * path.is_dir()}"] = b"" if path.is_dir() else path.read_bytes()
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return b"".join(files.values())


def record(folder):
    _NEUTRAL.mkdir()
    try:
        content = anyio.run(build, _NEUTRAL, draft := _NEUTRAL / "store.zip")
        for private in (sys.prefix, sys.base_prefix, str(ROOT), f"/{getpass.getuser()}/"):
            assert private.encode() not in content, f"The store names {private}."
        shutil.move(draft, folder)
    finally:
        shutil.rmtree(_NEUTRAL)
