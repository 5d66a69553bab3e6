"""The turn loop's side of `ToolContext`."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NoReturn

from anyio import CancelScope, get_cancelled_exc_class, to_thread

from agentls.agent.consent import CallConsent
from agentls.agent.host import Host, StepContext
from agentls.agent.prompt.addresses import look_up
from agentls.agent.prompt.render import OUTPUT_ADDRESS, clip, excerpt_of
from agentls.config.agents import REVIEWER
from agentls.permissions.needs import Decision, Need
from agentls.process.output import MAX_OUTPUT, OUTPUT_TAIL, Output
from agentls.providers.login.secret_store import secret_store
from agentls.store.blobs import hashed
from agentls.tools.base import OUTPUT_BOUND, Delegation, Edits, ToolError, ToolResult
from agentls_protocol import _json, events
from agentls_protocol.errors import AgentlsError
from agentls_protocol.messages import Artifact, FileDiff


class CallContext:
    def __init__(self, host: Host, step: StepContext, call: events.ToolCalled, *, effects: bool, quick: bool) -> None:
        self._host = host
        self._step = step
        self._started = False
        self._closed = False
        self.call = call
        self.scope = step.scope
        self.log = host.log
        self.log_progress = host.log_soon if quick else host.log
        self.message_id = call.message_id
        self.effects = effects
        self.about: dict[str, Any] = {key: getattr(call, key) for key in ("message_id", "part_id", "call_id", "name")}
        self.keeps_stream = True
        """Whether a failure comes with what was streamed."""
        self.stopped = False
        """The user said no and gave no direction, which ends the run."""
        self.refused: list[FileDiff] | None = None
        """If the user said no to the call: what it would have changed."""
        self.hide = secret_store(step.scope.workspace.locations.secrets).hide
        """A command outside the sandbox could print the file of stored keys."""
        self.report = host.reporter(call.message_id)
        self.consent = CallConsent(host, step, call)

    async def permit(
        self, *needs: Need, title: str = "", command: str | None = None, edits: Edits = (), unsaved: Sequence[Path] = ()
    ) -> None:
        policy = self.consent.policy  # as it is now: an earlier call of this step may have saved a rule
        decision = await policy(self.scope.settings).decide(*needs) if needs else Decision("allow")
        if decision.verdict == "ask" and self._step.session.agent == REVIEWER:  # in CI, an ask would end the review
            raise AgentlsError("permission.rejected", f"{decision.reason} A reviewer cannot ask. Go on without it.")
        if decision.verdict == "ask":
            title = title or f"{self.call.name} {self.call.title or ''}".strip()
            answer = await self.consent.ask(
                decision, *needs, title=title, command=command, edits=edits, unsaved=unsaved
            )
            if answer.answer == "reject":
                self.refused = [diff for diff, _ in edits]
            if answer.answer == "reject" and answer.feedback:
                refusal = f"The user refused, and nothing changed. They said: {answer.feedback}"
                raise AgentlsError("permission.rejected", refusal)
            if answer.answer == "reject":
                self._stop("The user refused this call. Nothing changed.")
            decision = await policy(None).decide(*needs)  # a deny rule that came in the meantime still wins
        if decision.verdict == "deny":
            raise AgentlsError("permission.rejected", f"{decision.reason} Nothing changed.")
        if not self._started:
            self._started = True
            self.log_progress(events.ToolStarted(**self.about))
            if self.effects and not edits:  # an edit's flush comes with `intend`
                await self._host.store.db.sync()

    async def intend(self, files: Sequence[events.FileIntent]) -> None:
        self.log(events.ToolWriting(**self.about, files=list(files)))
        await self._host.store.db.sync()

    def stream(self, text: str) -> None:
        if text and not self._closed:
            self._host.delta(self.call.message_id, self.call.part_id, "toolOutput", _json.clean(self.hide(text)))

    async def last_output(self, text: str) -> str:
        self.keeps_stream = False
        if len(text) <= OUTPUT_BOUND // 2:
            return text
        return excerpt_of(text, await self._store(text), OUTPUT_BOUND // 2)

    @asynccontextmanager
    async def keeping(self, output: Output) -> AsyncIterator[None]:
        try:
            yield
        except get_cancelled_exc_class():
            if len(output.tail(OUTPUT_TAIL)) == OUTPUT_TAIL:
                with CancelScope(shield=True):
                    key = await self._store(await output.read())
                self.stream(f"\n[For all of the output, give `read` or `grep` the path {OUTPUT_ADDRESS}{key}]")
            raise

    async def _store(self, text: str) -> str:
        text = self.hide(text)
        whole = await to_thread.run_sync(lambda: hashed(_json.clean(clip(text, MAX_OUTPUT)).encode()))
        return self._host.store.blobs.put(self.scope.session_id, whole)

    def seen(self, path: str) -> str | None:
        return self._step.history.seen.get(path)

    def stored_output(self, path: str) -> ToolResult | None:
        if not path.startswith(OUTPUT_ADDRESS):
            return None
        if (found := look_up(self._host.store, self.scope.root_id, path.removeprefix(OUTPUT_ADDRESS).strip())) is None:
            raise ToolError(f"This session has no stored output {path}. Copy the address exactly.")
        return found

    async def question(self, title: str, options: Sequence[str]) -> str:
        answer = await self.consent.question(title, list(options))
        if answer.answer == "reject" and not answer.feedback:
            self._stop("The user dismissed the question.")
        return (answer.feedback if answer.answer == "reject" else answer.answer) or ""

    async def submit(self, value: Any) -> None:
        turn = self._host.turn
        if not turn.schema:
            raise ToolError("This turn has no output schema, so there is nothing to submit. Just answer.")
        await turn.schema.check(value)
        turn.submitted[:] = [value]

    def has_called(self, tool: str) -> bool:
        return self._host.store.has_called(self.scope.session_id, tool)

    def save_artifact(self, name: str, media_type: str, data: bytes) -> Artifact:
        store, session_id = self._host.store, self.scope.session_id
        version = 1 + sum(artifact.name == name for artifact in store.artifacts(session_id))
        blob = store.blobs.put(session_id, data)
        saved = events.ArtifactSaved(name=name, version=version, media_type=media_type, size=len(data), blob=blob)
        self.log(saved)
        return saved

    async def delegate(self, work: Delegation) -> str:
        return await self._host.delegate(self._step, self.about, work)

    def close(self) -> None:
        self._closed = True

    def _stop(self, reason: str) -> NoReturn:
        self.stopped = True
        raise AgentlsError("aborted", reason)
