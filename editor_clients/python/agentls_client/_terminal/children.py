"""The child sessions that a turn's calls have started."""

from contextlib import aclosing, suppress

from anyio.abc import TaskGroup

from agentls_client._client import Client
from agentls_client._conversation import Conversation
from agentls_client._terminal.paths import remember_worktree
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import Event
from agentls_protocol.messages import ToolPart


class Children(dict[str, Conversation]):
    """By id. Each is kept current until its run ends."""

    def __init__(self, client: Client) -> None:
        self._client = client

    async def follow(self, tasks: TaskGroup, call: ToolPart) -> None:
        for child_id in call.children or ():
            if child_id not in self:
                with suppress(AgentlsError):  # it was deleted
                    child = self[child_id] = await self._client.session(child_id).conversation(limit=2)
                    remember_worktree(child.session)
                    if child.session.outcome is None:
                        tasks.start_soon(self._keep_current, child)

    async def _keep_current(self, child: Conversation) -> None:
        with suppress(AgentlsError):
            async with aclosing(self._client.session(child.session.id).updates(child.seq)) as updates:
                async for update in updates:
                    child.apply(update)
                    if isinstance(update, Event) and update.type == "run.ended":
                        return
