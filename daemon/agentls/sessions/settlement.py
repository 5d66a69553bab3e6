"""Closing whatever a session has open, going by the store alone.

An interrupt, a failure and recovery after a crash all end here, so they leave the same well-formed history. Each
write closes things for good, which makes it safe to be killed while settling.
"""

import hashlib
import os
from collections.abc import Collection
from typing import Any

from agentls.agent.host import RESULT_MISSING
from agentls.errors import CRASHED
from agentls.process.output import OUTPUT_TAIL
from agentls.sessions.child_reports import report_so_far
from agentls.sessions.publisher import Publisher
from agentls.store.ids import new_id
from agentls.store.store import Store
from agentls.workspace.files.paths import Uri, from_stored
from agentls_protocol import events
from agentls_protocol.base import Error
from agentls_protocol.events import EventData, FileIntent
from agentls_protocol.messages import AssistantMessage, Finish, TextPart, ToolPart
from agentls_protocol.sessions import RunResult

_IN_PART = "The change may be only partly made: recovery leaves alone what has changed since, and what is unsaved."
_UNREPORTED = "The daemon stopped before your background children could report."


def recover(publisher: Publisher, store: Store) -> None:
    """Fails what a dead daemon left open. Nothing is run again."""
    with store.db.atomic():  # nobody listens yet, so nobody hears of an event before its commit
        running = store.running_sessions()
        _tell_parents(publisher, store, running)
        for session_id in running:
            step = store.messages.last_step(session_id)
            said = _text(publisher, session_id, step) if step and not step.finish else ""
            settle_run(publisher, store, session_id, RunResult(outcome="failed", text=said, error=CRASHED))
            _end_retries(publisher, store, session_id)
        for ask in store.open_asks():
            publisher.log(ask.session_id, events.AskClosed(ask_id=ask.id, answer=None))
        settle_jobs(publisher, store)
        store.drop_all_checkpoints()


def _tell_parents(publisher: Publisher, store: Store, running: Collection[str]) -> None:
    reported: set[str] = set()
    for child_id in dict.fromkeys([*running, *store.unreported()]):
        if parent_id := (child := store.session(child_id)).parent_id:
            lost = f"The daemon stopped while your child {child_id} was at work. Its task may be partly done."
            said = [lost] if child_id in running else []
            call = store.messages.call_that_started(parent_id, child_id)
            if call and call.status == "completed" and call.id not in reported:  # an open one fails with this report
                reported.add(call.id)
                said = [*(said or [_UNREPORTED]), report_so_far(store, parent_id, call.children or ())]
            if text := "\n\n".join(said).strip():
                publisher.log(parent_id, events.NoteAdded(id=new_id("note"), text=text, started=child.created))


def _end_retries(publisher: Publisher, store: Store, session_id: str | None) -> None:
    """Its parents show its wait too, and need not be running."""
    while session_id:
        if (session := store.session(session_id)).retry:
            publisher.log(session_id, events.RetryUpdated(retry=None))
        session_id = session.parent_id


def settle_jobs(publisher: Publisher, store: Store) -> None:
    """Tells each model which of its jobs end with this daemon, or ended with the last one."""
    for session_id in store.sessions_with_jobs():
        jobs = store.session(session_id).jobs or []
        died = "".join(f"\nJob {job.id}: {job.summary}" for job in jobs)
        text = f"The daemon stopped, which ended these background jobs. Start again any that you still need.{died}"
        note = events.NoteAdded(id=new_id("note"), text=text, started=min((job.started for job in jobs), default=None))
        publisher.log(session_id, note, events.JobsUpdated(jobs=[]))


def settle_run(
    publisher: Publisher, store: Store, session_id: str, result: RunResult, *resumed: str, owed: Collection[str] = ()
) -> None:
    """`resumed` are the inputs of an earlier turn that this run went on with. Those that are `owed` get another run."""
    publisher.flush(session_id)
    error = result.error or CRASHED
    closing: list[EventData] = []
    left = store.inbox(session_id) if result.outcome != "completed" else ()
    # What is owed after a stop was sent after it. After a failure, a prompt for after that turn has lost its place.
    spared = [item.id for item in left if item.id in owed and (item.delivery == "steer" or error.type == "aborted")]
    if held := [item.id for item in left if item.hold and not item.held and item.id not in spared]:
        closing.append(events.InputHeld(input_ids=held, held=True))
    if compaction := store.messages.last_compaction(session_id, "running"):
        closing.append(events.CompactionFailed(message_id=compaction.id, error=error))
    if (step := store.messages.last_step(session_id)) and not step.finish:
        closing += settle_parts(publisher, store, session_id, error)
        finish: Finish = "aborted" if error.type == "aborted" else "error"
        closing.append(events.StepFailed(message_id=step.id, finish=finish, error=error))
    if input_ids := list(dict.fromkeys([*resumed, *(item.id for item in store.unanswered(session_id))])):
        closing.append(events.TurnEnded(input_ids=input_ids, **dict(result)))
    publisher.log(session_id, *closing, events.RunEnded(**dict(result)))


def settle_parts(publisher: Publisher, store: Store, session_id: str, error: Error) -> list[EventData]:
    """Cancels the open step's asks, and returns the events that close its parts."""
    publisher.flush(session_id)
    step = store.messages.last_step(session_id)
    assert step
    closing: list[EventData] = []
    # A job may ask after its call is complete, and that ask ends with the job.
    part_ids = {part.id for part in step.parts if isinstance(part, ToolPart) and part.status != "completed"}
    for ask in store.open_asks():
        if ask.part_id in part_ids:
            publisher.log(ask.session_id, events.AskClosed(ask_id=ask.id, answer=None))
    for part in step.parts:
        if isinstance(part, TextPart) and not part.text and (text := publisher.text_so_far(session_id, part.id)):
            ended = part.model_copy(update={"text": text, "tentative": None})
            closing.append(events.PartEnded(message_id=step.id, part=ended))
        elif isinstance(part, ToolPart) and part.status not in ("completed", "failed"):
            intents = store.messages.intents(session_id, step.id, part.id)
            streamed = publisher.text_so_far(session_id, part.id)
            output = report_so_far(store, session_id, part.children) if part.children else streamed
            closing += _fail_tool(step.id, part, output or None, _tool_error(part, error, intents))
    return closing


def _fail_tool(message_id: str, part: ToolPart, streamed: str | None, error: Error) -> list[EventData]:
    about: dict[str, Any] = {"message_id": message_id, "part_id": part.id, "call_id": part.call_id, "name": part.name}
    if part.status != "streaming":
        if len(streamed or "") >= OUTPUT_TAIL and not part.children:
            error = Error(type=error.type, message=f"{error.message} This is only the end of its output.")
        return [events.ToolFailed(**about, error=error, output=streamed)]
    called = events.ToolCalled(**about, hosted=part.hosted, input={}, raw_input=streamed)
    return [called, events.ToolFailed(**about, error=error)]


def _tool_error(part: ToolPart, error: Error, intents: list[FileIntent]) -> Error:
    if part.hosted and part.status != "streaming":
        return error if error.type == "aborted" else RESULT_MISSING
    if part.status != "running":
        known = "This call never started, and nothing changed."
    else:
        found = [_on_disk(intent) for intent in intents]
        states = [said for _, said in found]
        if error == CRASHED and len({is_made for is_made, _ in found}) > 1:
            states.append(_IN_PART)
        known = " ".join(["This call had started, and may have had effects.", *states])
    return Error(type=error.type, message=f"{error.message} {known}")


def _on_disk(intent: FileIntent) -> tuple[bool | None, str]:
    """Whether the file is as intended, if that is known, and the same in words."""
    if isinstance(from_stored(intent.path), Uri):
        return None, f"{intent.path} is an editor's buffer: read it to see what it holds."
    try:
        found = None
        if os.path.isfile(intent.path):
            with open(intent.path, "rb") as file:
                found = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        return None, f"{intent.path} cannot be read: {error.strerror}."
    if found == intent.after:
        return True, f"On disk, {intent.path} {'holds the new text' if found else 'is deleted'}."
    if found == intent.before:
        return False, f"On disk, {intent.path} {'still holds the old text' if found else 'was not created'}."
    return None, f"On disk, {intent.path} holds neither the old nor the new text."


def _text(publisher: Publisher, session_id: str, step: AssistantMessage) -> str:
    texts = (part for part in step.parts if isinstance(part, TextPart) and part.type == "text")
    return "".join(part.text or publisher.text_so_far(session_id, part.id) for part in texts)
