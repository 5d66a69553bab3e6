"""What must hold after any crash. Each check is named after its promise, and fails with an AssertionError."""

import re
import sqlite3
from contextlib import aclosing, closing
from dataclasses import dataclass
from pathlib import Path

from agentls_client._stream import subscribe
from agentls_client._wire import Endpoint
from agentls_protocol.events import Event
from tests.crash.files import NEW, OLD, PATCHED, RENAMED, REVERTED
from tests.helpers.event_log import assert_well_formed

_SETTLING = {
    *("part.ended", "tool.called", "tool.failed", "ask.closed", "step.failed", "compaction.failed"),
    *("turn.ended", "run.ended", "note.added", "changes.updated", "jobs.updated", "notice"),
}
_CLAIMS = {"holds the new text": 1, "is deleted": 1, "still holds the old text": 0, "was not created": 0}


@dataclass
class Aftermath:
    """One user's part of a daemon that has recovered."""

    client: object
    player: object
    died: float
    """In the milliseconds of an event's time."""
    lost_power: bool
    sessions: list[dict]
    logs: dict[str, list[Event]]

    @classmethod
    async def of(cls, client, env, player, died, lost_power):
        sessions = (await client.call("session.list", workspace=str(player.workspace)))["items"]
        for session in sessions:
            sessions += (await client.call("session.list", parentId=session["id"]))["items"]
        logs = {each["id"]: await _log(env, each["id"]) for each in sessions}
        return cls(client, player, died, lost_power, sessions, logs)

    @property
    def session_id(self):
        """None if the user has no session. A power cut may take one that has had no prompt."""
        return None if self.lost_power and self.player.session_id not in self.logs else self.player.session_id

    def ran(self):
        return self.player.ledger.read_text().split()

    def versions(self, names):
        """Which the files hold: 0 for the old, 1 for the new."""
        files = self.files()
        return {self.player.FILES[name].index(files.get(name)) for name in names if name in self.player.FILES}

    def events(self, *types):
        return [event for log in self.logs.values() for event in log if event.type in types]

    def files(self):
        paths = (path for path in self.player.workspace.rglob("*") if path.is_file() and ".git" not in path.parts)
        return {str(path.relative_to(self.player.workspace)): path.read_text() for path in paths}

    def calls(self):
        """Each call's input, and the event that ended it."""
        inputs = {event.data["partId"]: event.data["input"] for event in self.events("tool.called")}
        return [(inputs[event.data["partId"]], event) for event in self.events("tool.completed", "tool.failed")]

    async def ask(self, method, **params):
        return await self.client.call(method, sessionId=self.player.session_id, **params)


async def _log(env, session_id):
    events = []
    async with aclosing(subscribe(Endpoint(env, "full", start=False), session_id, 0)) as items:
        async for item in items:
            if not isinstance(item, Event):
                break
            events.append(item)
    return events


async def nothing_acknowledged_is_lost(now):
    """Of the store, a power cut is sure to leave only the prompts, and all that came before them."""
    player, files = now.player, now.files()
    log, acknowledged = now.logs.get(player.session_id, []), player.acknowledged
    heard = player.heard
    if now.lost_power:
        heard = heard[: sum(event.time <= now.died for event in log)]
        prompts = [place for place, (method, *_) in enumerate(acknowledged) if method == "session.prompt"]
        # An ask may be answered between a prompt's flush and its acknowledgement.
        acknowledged = [each for each in acknowledged[: max(prompts, default=-1) + 1] if each[0] != "ask.answer"]
    assert log[: len(heard)] == heard, "an announced event is gone"
    admitted = {event.data["input"]["id"] for event in now.events("input.admitted")}
    answers = {event.data["askId"]: event.data["answer"] for event in now.events("ask.closed")}
    for method, params, result in acknowledged:
        match method:
            case "session.create":
                assert result["id"] in now.logs, "a session is gone"
            case "session.delete":
                assert params["sessionId"] not in now.logs, "a deleted session is back"
            case "session.prompt" | "session.compact":
                assert result["id"] in admitted, f"the input {result['id']} is gone"
            case "ask.answer":
                assert answers[params["askId"]] == params["answer"], "an answer is gone"
                if params["answer"] == "always":
                    assert (await now.client.call("rule.list", workspace=str(player.workspace)))["items"]
    assert not player.reverted or now.versions(REVERTED) <= player.reverted, "a revert or its undoing is gone"
    for event in now.events("tool.completed") + [each for each in player.heard if each.type == "tool.completed"]:
        for diff in event.data["details"].get("diffs", ()):
            name = str(Path(diff["path"]).relative_to(player.workspace))
            assert name in REVERTED or files.get(name) == player.FILES[name][1], f"the edit of {name} is gone"


def assert_ran_once(now):
    assert len(ran := now.ran()) == len(set(ran)), f"what ran is {ran}"


async def nothing_runs_twice(now):
    assert_ran_once(now)
    started = {event.data["partId"] for event in now.events("tool.started")}
    known = str([event.data["input"] for event in now.events("tool.called") if event.data["partId"] in started])
    for name in now.ran():  # or the model would make the call again
        assert "_tool-" in name or re.search(rf"echo {name} |'{name}'", known), (
            f"{name} ran, and the store does not know"
        )
    fresh = [event for log in now.logs.values() for event in log if event.time > now.died]
    assert {event.type for event in fresh} <= _SETTLING, "recovery started work"
    notes = [event.data["text"] for event in fresh if event.type == "note.added"]
    assert len(notes) == len(set(notes)), f"the model is told twice: {notes}"


async def nothing_stays_open(now):
    assert [each["status"] for each in now.sessions] == ["idle"] * len(now.sessions)
    assert not (await now.client.call("ask.list"))["items"], "an ask is open"
    for log in now.logs.values():
        assert_well_formed(log)


async def no_file_is_half_written(now):
    files, known = now.files(), now.player.FILES
    assert not files.keys() - known.keys(), f"left in the workspace: {sorted(files.keys() - known.keys())}"
    for name, versions in known.items():
        assert files.get(name) in versions, f"{name} holds {files.get(name)!r}"
    assert now.player.twin.samefile(now.player.workspace / "linked.txt"), "a hard link is broken"


async def several_files_change_together(now):
    for names in (PATCHED, RENAMED, REVERTED if now.player.reverted else ()):
        assert len(now.versions(names)) <= 1, f"only some of {list(names)} are changed"
    assert now.versions(PATCHED) == {1} or not (now.player.workspace / "new").exists(), "an empty folder stays"


async def errors_tell_the_truth(now):
    files, ran, known = now.files(), now.ran(), now.player.FILES
    for arguments, ending in now.calls():
        message = ending.data.get("error", {}).get("message", "")
        assert not message or re.search("stopped unexpectedly|interrupted|The store|File too large", message), message
        untouched = re.search("never started|Nothing (was )?changed", message)
        if untouched and ending.data["name"] == "shell" and arguments:
            assert arguments["command"].split()[1] not in ran, message
        elif untouched and ending.data["name"] in ("edit", "write") and arguments:
            assert files.get(arguments["path"]) == known[arguments["path"]][0], message
        elif untouched and ending.data["name"] in ("apply_patch", "navigate"):
            assert 1 not in now.versions(PATCHED if ending.data["name"] == "apply_patch" else RENAMED), message
        for name, versions in known.items():
            for claim, version in _CLAIMS.items():
                assert f"/workspace/{name} {claim}" not in message or files.get(name) == versions[version], message
        assert not re.search("neither|partly made", message), message


async def every_change_can_be_taken_back(now):
    """But for a command's: what one that was cut short changed is not known, and the listing must say so."""
    if not now.session_id:
        return
    acts = {params["text"] for params in now.player.sent}
    edited = any(each.get("path") == "reverted.txt" and e.type == "tool.completed" for each, e in now.calls())
    if edited and now.files()["reverted.txt"] == OLD:
        await now.ask("changes.restore")
        assert now.files()["reverted.txt"] == NEW, "a revert cannot be undone"
    skipped = (await now.ask("changes.list"))["skipped"]
    assert not (await now.ask("changes.revert"))["conflicts"]
    excused = {"from.txt", "to.txt"} if "Act run" in acts and any("command" in s["reason"] for s in skipped) else set()
    files = now.files()
    for name in now.player.FILES.keys() - excused:
        assert files.get(name) == now.player.FILES[name][0], f"the change to {name} is not under review"


async def the_next_prompt_works(now):
    if not now.session_id:
        return
    for params in now.player.sent[-1:]:  # as a client does that cannot know whether it arrived
        await now.ask("session.prompt", **params, run=False)
    admitted = await now.ask("session.prompt", text="Act hello")
    result = await now.ask("session.wait", inputId=admitted["id"])
    assert (result["outcome"], result["text"]) == ("completed", "Hello."), result
    history = (await now.ask("session.messages", limit=1000))["items"]
    prompts = [message["id"] for message in history if message["type"] == "user"]
    assert prompts == [*(params["id"] for params in now.player.sent), admitted["id"]], "a prompt is lost or doubled"
    assert_ran_once(now)


FOR_EACH_USER = (
    nothing_acknowledged_is_lost,
    nothing_runs_twice,
    nothing_stays_open,
    no_file_is_half_written,
    several_files_change_together,
    errors_tell_the_truth,
    every_change_can_be_taken_back,
    the_next_prompt_works,
)


def _store(home):
    return closing(sqlite3.connect(f"file:{home}/agentls.db?mode=ro", uri=True))


def has_open_work(home):
    with _store(home) as db:
        tables = ("writes", "open_batches", "sessions WHERE running")
        return any(db.execute(f"SELECT 1 FROM {table}").fetchall() for table in tables)


async def the_store_is_sound(client, home):
    assert (await client.call("daemon.verify"))["items"] == [] and not has_open_work(home)
    with _store(home) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        owners = {row[0].removeprefix("changes:") for row in db.execute("SELECT owner FROM blob_owners")}
        assert owners <= {row[0] for row in db.execute("SELECT session_id FROM sessions")}, "a blob is never freed"
