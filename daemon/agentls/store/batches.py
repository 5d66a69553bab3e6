"""Reading a history of any length without holding up the other sessions."""

from itertools import islice

from anyio.lowlevel import checkpoint

from agentls.store.messages import END, Record
from agentls.store.store import Store
from agentls_protocol.messages import AssistantMessage, CompactionMessage

BATCH = 200
"""Records that are worked on before other tasks get their turn."""


async def read_records(store: Store, session_id: str, after: int = 0, before: int = END) -> list[tuple[int, Record]]:
    """Messages and notes with their places, as they stand when it returns."""
    found: list[tuple[int, Record]] = []
    while True:
        rest = store.messages.between(session_id, found[-1][0] if found else after, before)
        batch = list(islice(rest, BATCH))
        found += batch
        if len(batch) < BATCH or any(is_open(record) for _, record in batch):  # a pause could outdate an open one
            return [*found, *rest]
        await checkpoint()
        if not store.messages.exists(session_id, found[-1][1].id):  # rewound or deleted meanwhile
            found.clear()


def is_open(record: Record) -> bool:
    if isinstance(record, AssistantMessage):
        return record.finish is None
    return isinstance(record, CompactionMessage) and record.status == "running"
