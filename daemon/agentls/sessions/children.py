"""Child sessions, which `delegate` starts in their parent's workspace."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import anyio

from agentls.agent.context import Setup
from agentls.agent.prompt.render import excerpt_of
from agentls.config.agents import find_agent
from agentls.sessions import inbox
from agentls.sessions.sender import Sender
from agentls.store.ids import new_id
from agentls.tools.base import OUTPUT_BOUND, ToolError
from agentls.tools.schemas import Schema
from agentls_protocol import _json
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import InputAdmitted, SessionCreated
from agentls_protocol.sessions import Input, RunResult

if TYPE_CHECKING:
    from agentls.agent.loop import Run
    from agentls.sessions.manager import Engine

_HEADING_ROOM = 300
"""Characters for a task's heading, and for the note on what was cut from its answer."""


@dataclass
class Team:
    engine: "Engine"
    parent_id: str
    sender: Sender
    ids: list[str]

    async def work(self) -> str:
        runs = self._start()
        try:
            results = await self._results(runs)
        except BaseException:
            for child_id in self.ids:
                self.engine.interrupt_tree(child_id)
            with anyio.CancelScope(shield=True):
                await self._results(runs)
            raise
        if all(result.outcome != "completed" for result in results):
            raise ToolError(self._report(results))
        return self._report(results)

    def work_in_background(self) -> str:
        self.engine.start_soon(self._report_later, self._start())
        return f"Started in the background: {', '.join(self.ids)}. You will be told when all have finished."

    def _start(self) -> list["Run"]:
        return [self.engine.wake(child_id, self.sender) for child_id in self.ids]

    async def _results(self, runs: list["Run"]) -> list[RunResult]:
        results = [await self.engine.result_of(run) for run in runs]
        for child_id in self.ids:  # nobody would read what their jobs and kernels went on to do
            await self.engine.services.release(child_id)
        return results

    async def _report_later(self, runs: list["Run"]) -> None:
        results = await self._results(runs)
        report = f"Your background children have finished.\n\n{self._report(results)}"
        # Whoever interrupted them wants quiet, so the report then waits for the next prompt.
        inbox.notify(
            self.engine, self.parent_id, report, self.sender, wake=all(r.outcome != "interrupted" for r in results)
        )

    def _report(self, results: list[RunResult]) -> str:
        """Long answers are cut one by one: cutting the whole report would lose the children in its middle."""
        answers = [_answer(result) for result in results]
        share = _fair_share([len(answer) for answer in answers], OUTPUT_BOUND - _HEADING_ROOM * len(answers))
        return "\n\n".join(
            f"## Task {number} ({child_id}): {result.outcome}\n{self._fitted(answer, share)}"
            for number, (child_id, result, answer) in enumerate(zip(self.ids, results, answers, strict=True), 1)
        )

    def _fitted(self, answer: str, limit: int) -> str:
        if len(answer) <= limit or not self.engine.store.exists(self.parent_id):
            return answer
        return excerpt_of(answer, self.engine.store.blobs.put(self.parent_id, answer.encode()), limit)


def _answer(result: RunResult) -> str:
    answer = result.text if result.output is None else _json.dumps(result.output).decode()
    return "\n".join(filter(None, [result.error.message if result.error else "", answer]))


def _fair_share(lengths: list[int], room: int) -> int:
    """The most that any one may take, if the short ones leave what they do not need to the others."""
    for settled, length in enumerate(sorted(lengths)):
        if length > (share := room // (len(lengths) - settled)):
            return max(share, _HEADING_ROOM)
        room -= length
    return max(lengths)


async def create(setup: Setup, tasks: Sequence[str], agent: str | None, output_schema: dict[str, Any] | None) -> Team:
    """Checks everything first, so that a refused call starts no child."""
    engine, parent, settings = setup.engine, setup.session, setup.scope.settings
    try:
        model = find_agent(settings, agent).model if agent else None
        if output_schema is not None:
            await Schema.of(output_schema)
    except AgentlsError as error:
        raise AgentlsError("tool.invalid-input", error.message) from None
    if not all(task.strip() for task in tasks):
        raise AgentlsError("tool.invalid-input", "A task is empty.")
    limits = settings.limits
    if len(tasks) > limits.fan_out:
        raise ToolError(f"One call may have {limits.fan_out} tasks at most (limits.fan_out). Nothing was started.")
    if len(engine.store.descendants(setup.root.id)) + len(tasks) > limits.children:
        raise ToolError(f"A session may have {limits.children} children in all (limits.children). Nothing was started.")
    ids = [new_id("ses") for _ in tasks]
    for child_id, task in zip(ids, tasks, strict=True):
        created = SessionCreated(
            workspace=parent.workspace,
            title=inbox.title_of(task),
            agent=agent or parent.agent,
            model=model or parent.model,
            mode=parent.mode,
            parent_id=parent.id,
        )
        engine.publisher.log(
            child_id, created, InputAdmitted(input=Input(id=new_id("msg"), text=task, output_schema=output_schema))
        )
    return Team(engine, parent.id, setup.run.sender, ids)
