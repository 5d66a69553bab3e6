"""Choosing a setting, a session, a point to go back to, a job or a call."""

import time
from collections.abc import Sequence
from contextlib import aclosing

from rich.text import Text

from agentls_client._terminal import figures, render
from agentls_client._terminal.change_lines import how_far, tell_reverted
from agentls_client._terminal.chat import modes
from agentls_client._terminal.chat.chat import Chat
from agentls_client._terminal.chat.menu import Choice
from agentls_client._terminal.chat.sending import Sending
from agentls_client._terminal.figures import ago
from agentls_client._terminal.sanitize import one_line
from agentls_protocol import methods
from agentls_protocol.base import WorkspaceParams
from agentls_protocol.changes import ListChangesParams
from agentls_protocol.errors import AgentlsError
from agentls_protocol.jobs import JobListParams, JobParams
from agentls_protocol.messages import AssistantMessage, ToolPart, UserMessage
from agentls_protocol.sessions import ListParams, RewindParams, Session
from agentls_protocol.status import EffortListParams, ModelInfo

MAX_LISTED = 200


async def model(chat: Chat, given: str) -> None:
    if not given:
        usable = (await chat.client.request(methods.MODEL_LIST, WorkspaceParams(workspace=chat.workspace))).items
        if not usable:
            return chat.say("No model is listed. /login sets one up, or name one with /model PROVIDER/MODEL.")
        choices = [Choice(each.id, one_line(each.id), _model_facts(each)) for each in usable]
        given = await _pick(
            chat, "model", choices, other=lambda name: Choice(name, one_line(name), "as PROVIDER/MODEL")
        )
    return await _set(chat, "model", given)


async def agent(chat: Chat, given: str) -> None:
    agents = (await chat.client.request(methods.AGENT_LIST, WorkspaceParams(workspace=chat.workspace))).items
    if given and given not in (names := [each.name for each in agents]):
        raise AgentlsError("usage", f"There is no agent {given!r}. Use one of {', '.join(names)}.")
    choices = [Choice(each.name, one_line(each.name), one_line(each.description)) for each in agents]
    await _set(chat, "agent", given or await _pick(chat, "agent", choices))


async def mode(chat: Chat, given: str) -> None:
    choices = [Choice(name, name, meaning) for name, meaning in modes.MEANINGS.items()]
    await _set(chat, "mode", given or await chat.decide("Mode", choices, _current(chat, "mode", choices)))


async def effort(chat: Chat, given: str) -> None:
    if not given:
        params = EffortListParams(workspace=chat.workspace, model=chat.setting("model"))
        levels = (await chat.client.request(methods.EFFORT_LIST, params)).items
        given = await _pick(chat, "effort", [Choice(each.name, each.name, each.description) for each in levels])
    await _set(chat, "effort", given)


async def _pick(chat: Chat, name: str, choices: Sequence[Choice[str]], **options: object) -> str:
    return await chat.pick(name.capitalize(), choices, selected=_current(chat, name, choices), **options)


def _current(chat: Chat, name: str, choices: Sequence[Choice[str]]) -> int:
    return next((index for index, each in enumerate(choices) if each.value == chat.setting(name)), 0)


async def _set(chat: Chat, name: str, value: str) -> None:
    await chat.choose(**{name: value})
    chat.say(f"The {name} is now {value}.")


def _model_facts(model: ModelInfo) -> str:
    prices = f"${model.input_price:g} in, ${model.output_price or 0:g} out" if model.input_price is not None else ""
    return " · ".join(filter(None, [figures.short(model.context) if model.context else "", prices]))


async def session(chat: Chat) -> str:
    async def listed(query: str | None) -> list[Choice[str]]:
        params = ListParams(
            workspace=chat.workspace, query=query, limit=MAX_LISTED if query is None else 20, overview=True
        )
        return [_session_choice(chat, each) for each in (await chat.client.request(methods.SESSION_LIST, params)).items]

    if not (choices := await listed(None)):
        raise AgentlsError("session.not-found", "This folder has no session yet.")
    return await chat.pick("Sessions", choices, search=listed)


def _session_choice(chat: Chat, session: Session) -> Choice[str]:
    facts = [
        "this one" if chat.session and chat.session.id == session.id else "",
        "waits for you" if session.status == "waiting" else "",
        "" if (state := render.state(session).plain) in ("completed", "idle", "waiting") else state,
        ago(session.updated),
        session.branch,
        "in a worktree" if session.worktree else "",
        figures.count(session.changed_files, "file") if session.changed_files else "",
        figures.dollars(session.cost) if session.cost else "",
        "a fork" if session.forked_from else "",
    ]
    style = {"waiting": "ansiyellow", "running": "ansigreen"}.get(session.status, "dim")
    return Choice(session.id, one_line(session.title) or "Untitled", one_line(" · ".join(filter(None, facts))), style)


async def rewind(chat: Chat, sending: Sending) -> None:
    session, prompts = chat.handle, []
    async with aclosing(session.messages("desc")) as messages:
        async for each in messages:
            if isinstance(each, UserMessage) and not each.synthetic:
                prompts.append(Choice(each, render.prompt_in_a_line(each), ago(each.time)))
                if len(prompts) == MAX_LISTED:
                    break
    prompt = await chat.pick("Go back to before…", prompts)
    params = ListChangesParams(session_id=session.id, from_turn=prompt.id, brief=True)
    changes = await chat.client.request(methods.CHANGES_LIST, params)
    files = figures.count(len(changes.items), "file")
    ways = [
        *[Choice("both", "Rewind the conversation and the files", f"reverts {files}")] * bool(changes.items),
        Choice("talk", "Rewind the conversation" + " only" * bool(changes.items), "no file changes"),
        Choice("fork", "Fork from there", "this session and the files stay as they are"),
    ]
    way = await chat.decide(f"Before: {render.prompt_in_a_line(prompt)}", ways)
    draft = await sending.draft_of(prompt)
    if way == "fork":
        await chat.fork(prompt.id)
    else:
        take = await how_far(chat.screen, changes, chat.confirm) if way == "both" else None
        wanted = RewindParams(session_id=session.id, message_id=prompt.id, revert=way == "both", take=take)
        tell_reverted(chat.screen, await chat.client.request(methods.SESSION_REWIND, wanted), "Reverted")
    chat.composer.restore(draft)


async def jobs(chat: Chat) -> None:
    params = JobListParams(session_id=chat.handle.id) if chat.session else JobListParams(workspace=chat.workspace)
    if not (found := (await chat.client.request(methods.JOB_LIST, params)).items):
        return chat.say("No jobs are running.")
    now, choices = time.time() * 1000, []
    for each in found:
        facts = f"{one_line(each.state)} · {figures.duration(((each.ended or now) - each.started) / 1000)}"
        choices.append(Choice(each, one_line(each.summary), facts, "ansigreen" if each.running else "dim"))
    job = await chat.pick("Jobs", choices)
    if job.running and await chat.decide(job.summary, [Choice(False, "Show its output"), Choice(True, "Stop it")]):
        await chat.client.request(methods.JOB_STOP, JobParams(job_id=job.id))
        return chat.say(f"Stopped {one_line(job.summary)}")
    output = await chat.client.request(methods.JOB_OUTPUT, JobParams(job_id=job.id))
    chat.say(Text.assemble(("• Job ", "bold"), one_line(job.summary), (f"  {one_line(output.job.state)}", "dim")))
    return chat.transcript.say(*render.output_tail(output.text.strip() or "It has printed nothing.", None))


async def output(chat: Chat) -> None:
    """Prints all of a call that was shown in part, or all that its children did."""
    steps = (
        [each for each in chat.conversation.messages if isinstance(each, AssistantMessage)] if chat.conversation else []
    )
    calls = [part for step in steps for part in step.parts if isinstance(part, ToolPart)][::-1][:MAX_LISTED]
    if not calls:
        return chat.say("No tool has been called yet.")
    choices = [Choice(each, one_line(f"{each.label} {each.summary or ''}"), each.failure or "") for each in calls]
    call = await chat.pick("Show in full", choices)
    lines = [render.call_header(call), *render.call_source(call, whole=True), *render.call_result(call, whole=True)]
    if chat.conversation and (live := chat.conversation.open_parts.get(call.id)):
        lines += render.output_tail(live.output, None)
    chat.transcript.say(*lines)
    for child_id in call.children or ():
        await history(chat, child_id)
    return None


async def history(chat: Chat, session_id: str, *, verbose: bool = False) -> None:
    session, transcript = chat.client.session(session_id), chat.new_transcript(verbose=verbose)
    chat.heading((await session.info()).title)
    async for message in session.messages(include=["notice", "artifact"]):
        await transcript.history(message)
    transcript.close()
    chat.heading("End")
