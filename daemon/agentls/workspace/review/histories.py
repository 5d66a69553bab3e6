"""Remembers the histories that were asked for last, so that only their new revisions have to be replayed."""

from agentls.store.changes import Revision, Revisions
from agentls.workspace.files.files import sized
from agentls.workspace.review.file_history import History
from agentls_protocol.errors import AgentlsError

_MEMORY = 12 << 20
_SESSIONS = 8
_AT_ONCE = 8


class Histories:
    def __init__(self, revisions: Revisions) -> None:
        self._revisions = revisions
        self._known: dict[tuple[str, str], tuple[list[Revision], History]] = {}
        self._weight = 0
        self._recent_roots: list[str] = []

    async def of(self, root_id: str, path: str, revisions: list[Revision]) -> History:
        replayed, history = self._known.get((root_id, path), ([], History()))
        if revisions[: len(replayed)] != replayed:  # the cap took some, a keep was undone, or a doubt was cast
            replayed, history = [], History()
        for start in range(len(replayed), len(revisions), _AT_ONCE):
            some = revisions[start : start + _AT_ONCE]
            contents = await self._revisions.contents(some)
            if any(blob and data is None for blob, data in contents.items()):
                raise AgentlsError("changes.forgotten", "Its history has just been dropped from the store. Try again.")
            size = sum(len(data or b"") for data in contents.values()) + history.effort
            history = await sized(size, history.replayed, some, contents)
        self._drop((root_id, path))
        self._known[root_id, path] = revisions, history
        self._weight += history.weight
        while self._weight > _MEMORY and len(self._known) > 1:
            self._drop(next(iter(self._known)))
        self._recent_roots = [*(other for other in self._recent_roots if other != root_id), root_id]
        if len(self._recent_roots) > _SESSIONS:
            self.forget(self._recent_roots.pop(0))
        return history

    def forget(self, root_id: str) -> None:
        for key in [key for key in self._known if key[0] == root_id]:
            self._drop(key)

    def _drop(self, key: tuple[str, str]) -> None:
        if known := self._known.pop(key, None):
            self._weight -= known[1].weight
