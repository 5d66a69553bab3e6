"""A rewind or a fork can keep the call that started a job or a child, and lose the news of its end. This tells it."""

import math

from agentls.store.ids import new_id
from agentls.store.store import Store
from agentls_protocol.events import EventData, InputAdmitted, InputWithdrawn, NoteAdded


def after_rewind(store: Store, session_id: str, seq: int) -> list[EventData]:
    """For a history that is about to be cut at `seq`: exactly the reports of the work that stays in it are to wait."""
    unheard = {item.id: item for item in store.unheard_reports(session_id, seq)}
    waiting = [item.id for item in store.inbox(session_id) if item.started_by]
    withdrawn = [InputWithdrawn(input_id=key) for key in waiting if key not in unheard]
    again = [item.model_copy(update={"id": new_id("msg")}) for key, item in unheard.items() if key not in waiting]
    return [*withdrawn, *(InputAdmitted(input=item) for item in again), *_notes_again(store, session_id, seq)]


def for_a_fork(store: Store, session_id: str, seq: int) -> list[EventData]:
    """It gets the reports that it has not heard, and no later ones. Its history ends before `seq`."""
    time = next((event.time for event in store.log.read(session_id, seq - 1, 1)), math.inf)
    news: list[EventData] = [InputAdmitted(input=item) for item in store.unheard_reports(session_id, seq)]
    news += _notes_again(store, session_id, seq)
    running = [(job.started, f"Job {job.id}: {job.summary}") for job in store.session(session_id).jobs or ()]
    for child in map(store.session, store.descendants(session_id)):
        if child.parent_id == session_id and child.status != "idle":
            running.append((child.created, f"Child {child.id}: {child.title}"))
    if known := {line: started for started, line in running if started <= time}:
        heading = "This session is a fork. These go on in the original, so you cannot reach them or wait for them:"
        news.append(NoteAdded(id=new_id("note"), text="\n".join([heading, *known]), started=min(known.values())))
    return news


def _notes_again(store: Store, session_id: str, seq: int) -> list[NoteAdded]:
    notes = store.messages.notes_on_earlier_work(session_id, seq)
    return [note.model_copy(update={"id": new_id("note")}) for note in notes]
