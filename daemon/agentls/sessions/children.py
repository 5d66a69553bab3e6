"""Child sessions, which `delegate` starts in their parent's workspace or in copies of it."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial

import anyio
from anyio.lowlevel import checkpoint_if_cancelled

from agentls.agent.bounds import Bounds
from agentls.agent.host import StepContext
from agentls.agent.turn import Turn
from agentls.config.agents import find_agent
from agentls.errors import logging_failure
from agentls.providers.catalogue import model_like
from agentls.sessions import child_reports
from agentls.sessions.inbox import Sender, title_of
from agentls.sessions.runtime import Run, Runtime
from agentls.sessions.states import Trigger
from agentls.store.ids import new_id
from agentls.tools.base import Delegation, ToolError
from agentls.tools.schemas import Schema
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import InputAdmitted, SessionCreated
from agentls_protocol.messages import Attached
from agentls_protocol.sessions import Input, RunResult


@dataclass
class Team:
    parent: Runtime
    sender: Sender
    bounds: Bounds
    members: list[Runtime]
    turn_id: str
    """The root's turn to which their work is put down."""
    in_worktrees: bool
    _merged: dict[str, str] = field(default_factory=dict)
    """What became of each one's."""
    _stopped: bool = False
    """The user has stopped this work, so no more of it reaches their files."""

    async def work(self) -> str:
        results = await self.results()
        if all(result.outcome != "completed" for result in results):
            raise ToolError(self._report(results))
        return self._report(results)

    async def results(self) -> list[RunResult]:
        runs: list[Run] = []
        try:
            runs += map(self._start, self.members)
            await self._merge(results := await self._results(runs))
            return results
        except BaseException:
            for child in self.members:
                child.interrupt()
            with anyio.CancelScope(shield=True):
                self._stopped = True
                await self._merge(await self._results(runs))
            raise
        finally:
            self._release()

    def work_in_background(self, message_id: str) -> str:
        try:
            runs = [self._start(child) for child in self.members]
        except AgentlsError:
            self._release()
            raise
        store, ids = self.parent.services.store, [child.id for child in self.members]
        reported = anyio.Event()
        self.parent.unreported[reported] = self.members

        async def report_later() -> None:
            try:
                results = await self._results(runs)
                # Whoever interrupted a child wants quiet, so the report then waits for the next prompt.
                self._stopped = any(result.outcome == "interrupted" for result in results)
                await self._merge(results)
            finally:
                self._release()
                del self.parent.unreported[reported]
                reported.set()  # its waiters go on only after what follows, which does not await
            report = f"Your background children have finished.\n\n{self._report(results)}"
            self.parent.report(message_id, self.sender, report, not self._stopped)
            store.reported(ids)

        self.parent.services.tasks.start_soon(logging_failure, report_later)
        store.await_report(ids)
        return f"Started in the background: {', '.join(ids)}. You will be told when all have finished."

    def _start(self, child: Runtime) -> Run:
        turn = Turn(bounds=self.bounds, keeps_bounds=True, delegated_in=self.turn_id)
        child.wake(Trigger.INPUT, self.sender, turn=turn)
        assert child.run
        child.on_a_task = True
        return child.run

    def _release(self) -> None:
        for child in self.members:
            child.on_a_task = False

    async def _results(self, runs: list[Run]) -> list[RunResult]:
        async def finish(child: Runtime, run: Run) -> RunResult:
            result = await run.outcome()
            await child.resources.close()  # nobody would read what its jobs and kernels went on to do
            return result

        return list(await anyio.gather(*map(finish, self.members, runs)))

    async def _merge(self, results: list[RunResult]) -> None:
        """In the order of the tasks, so that a later child settles its conflicts with the earlier ones."""
        if self.in_worktrees:
            from agentls.sessions.child_worktrees import bring_back

            for child, result in zip(self.members, results, strict=False):  # all, unless one could not start
                again, wanted = partial(self._prompt, child), result.outcome == "completed" and not self._stopped
                self._merged[child.id] = await bring_back(child, self.sender, self.turn_id, wanted, again)

    async def _prompt(self, child: Runtime, text: str) -> RunResult:
        child.log(InputAdmitted(input=Input(id=new_id("msg"), text=text)))
        try:
            result = await self._start(child).outcome()
            self._stopped |= result.outcome == "interrupted"
            return result
        finally:
            with anyio.CancelScope(shield=True):
                if child.run:
                    await child.stop()
                await child.resources.close()

    def _report(self, results: list[RunResult]) -> str:
        by_child = {child.id: result for child, result in zip(self.members, results, strict=True)}
        return child_reports.report(self.parent.services.store, self.parent.id, by_child, self._merged)


async def create(
    runtime: Runtime,
    sender: Sender,
    bounds: Bounds,
    context: StepContext,
    work: Delegation,
    texts: Mapping[str, str] | None = None,
) -> Team:
    """Checks everything first, so that a refused call starts no child. `texts` are attached to each task, by name."""
    services, parent, settings = runtime.services, context.session, context.scope.settings
    tasks, agent, output_schema = work.tasks, work.agent, work.output_schema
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
    if len(services.store.descendants(context.root.id)) + len(tasks) > limits.children:
        raise ToolError(f"A session may have {limits.children} children in all (limits.children). Nothing was started.")
    async with AsyncExitStack() as stack:
        places = [parent.worktree] * len(tasks)
        if work.worktree:
            from agentls.sessions.worktrees import creating

            for number in range(len(tasks)):
                places[number] = await stack.enter_async_context(creating(services, context.scope.workspace, sender))
        await checkpoint_if_cancelled()  # an interrupt stops only the children that exist
        ids = [new_id("ses") for _ in tasks]
        for child_id, task, worktree in zip(ids, tasks, places, strict=True):
            created = SessionCreated(
                workspace=parent.workspace,
                title=title_of(task),
                agent=agent or parent.agent,
                model=model_like(settings, model, context.model.id),
                mode=parent.mode,
                effort=None if model else parent.effort,
                parent_id=parent.id,
                worktree=worktree,
            )
            prompt = Input(id=new_id("msg"), text=task, output_schema=output_schema)
            services.publisher.log(child_id, created)
            for name, text in (texts or {}).items():
                blob = services.store.blobs.put(child_id, text.encode(errors="replace"))
                prompt.attachments.append(Attached(name=name, media_type="text/plain", blob=blob))
            services.publisher.log(child_id, InputAdmitted(input=prompt))
    members = [runtime.child(child_id) for child_id in ids]
    return Team(runtime, sender, bounds, members, context.scope.turn_id, bool(work.worktree))
