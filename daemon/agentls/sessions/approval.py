"""What the user does with a plan: edit it, send it back, dismiss it, or approve it and so start the building."""

from pathlib import Path

from agentls.config.agents import PLANNER, builder
from agentls.sessions import admission, operations
from agentls.sessions.inbox import Sender
from agentls.sessions.manager import Sessions
from agentls.sessions.plans import proposal
from agentls.store.ids import new_id
from agentls.store.store import Store
from agentls.text.plans import is_assent, yes_approves
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import ContextPut, EventData, PlanUpdated, SessionCreated, SessionUpdated
from agentls_protocol.messages import AssistantMessage, TextPart, UserMessage
from agentls_protocol.plans import MAX_PLAN, ApprovePlanParams, EditPlanParams, Plan, PlanParams, RevisePlanParams
from agentls_protocol.sessions import Admitted, PromptParams, Session

_GO = "The plan is approved. Carry it out."


async def take_yes(sessions: Sessions, params: PromptParams, sender: Sender) -> Admitted | None:
    """A plain yes approves a plan, if a person typed it and that is what it answers.

    To a script the planner is an agent that changes nothing, whatever it is told.
    """
    store = sessions.services.store
    session = store.session(params.session_id)
    if not (session.plan and session.plan.status == "proposed" and is_assent(params.text)):
        return None
    if is_busy(sessions, session.id) or (params.id and store.input(session.id, params.id)):
        return None
    answer = _last_answer(store, session.id)
    if answer and params.typed and yes_approves(answer[1], is_plan=answer[0] == session.plan.message_id):
        return await approve(sessions, ApprovePlanParams(session_id=session.id), sender, params)
    if session.agent == PLANNER:
        why = "it may answer something else" if params.typed else "it came from a script"
        sessions.get(session.id).notice(f"This yes goes to the planner, as {why}. /approve builds the plan.")
    return None


def edit(sessions: Sessions, params: EditPlanParams) -> Plan:
    plan = _decided(sessions, params, params.text)
    if plan != sessions.services.store.session(params.session_id).plan:
        sessions.get(params.session_id).log(PlanUpdated(plan=plan))
    return plan


def dismiss(sessions: Sessions, params: PlanParams) -> None:
    if plan := sessions.services.store.session(params.session_id).plan:
        _check_seen(plan, params)
        sessions.get(params.session_id).log(PlanUpdated(plan=None))


async def revise(sessions: Sessions, params: RevisePlanParams, sender: Sender) -> Admitted:
    plan = _decided(sessions, params, params.text)
    if not ((params.feedback or "").strip() or plan.edited):
        raise AgentlsError("input.empty", "Say what should change, or edit the plan.")
    edit(sessions, EditPlanParams(session_id=params.session_id, text=plan.text))
    text = (params.feedback or "").strip() or "I have edited the plan. Take in my changes and remarks."
    prompt = PromptParams(session_id=params.session_id, text=text, mentions=True)
    return Admitted(id=await to_planner(sessions, prompt, sender, f"{text}\n\nAnswer with the whole revised plan."))


async def to_planner(sessions: Sessions, prompt: PromptParams, sender: Sender, expanded: str) -> str:
    def switch() -> list[EventData]:
        session = sessions.services.store.session(prompt.session_id)
        at_work = is_busy(sessions, session.id) or any(each.run for each in sessions.get(session.id).children.values())
        if session.agent != PLANNER and at_work:  # it, or a child in the background, would lose its tools halfway
            raise AgentlsError("plan.busy", "The agent is at work. Stop it, or wait for it, before you plan.")
        return switch_agent(sessions, session, PLANNER, sender)

    return await admission.prompt(sessions, prompt, sender, {"expanded": expanded}, switch)


async def approve(
    sessions: Sessions, params: ApprovePlanParams, sender: Sender, prompt: PromptParams | None = None
) -> Admitted:
    """`prompt` is what the user typed, if they approve it so."""
    services = sessions.services
    session = services.store.session(params.session_id)
    agent = builder(services.config.load(Path(session.workspace)), session.agent, params.agent)
    told = f"{_GO}\n\n{params.note or ''}".strip()
    prompt = prompt or PromptParams(session_id=session.id, text=told, mentions=True)
    _approved(sessions, params)  # a refusal changes nothing
    if params.text is not None:  # by itself, so that a rewind of the approval keeps the user's text
        edited = edit(sessions, EditPlanParams(session_id=session.id, plan_id=params.plan_id, text=params.text))
        params = params.model_copy(update={"plan_id": edited.id, "text": None})
    if params.fresh:
        return await _build_afresh(sessions, params, agent, sender, prompt.model_copy(update={"text": told}))

    def go_on() -> list[EventData]:
        now = services.store.session(session.id)
        return [PlanUpdated(plan=_approved(sessions, params)), *switch_agent(sessions, now, agent, sender)]

    return Admitted(id=await admission.prompt(sessions, prompt, sender, {"expanded": told}, go_on))


async def _build_afresh(
    sessions: Sessions, params: ApprovePlanParams, agent: str, sender: Sender, prompt: PromptParams
) -> Admitted:
    services, plan = sessions.services, _approved(sessions, params)
    old, session_id = services.store.session(params.session_id), new_id("ses")
    kept = operations.inherited_from(old)
    async with operations.worktree_like(services, old, sender) as kept["worktree"]:
        _approved(sessions, params)  # it may have been decided meanwhile
        services.publisher.log(
            session_id,
            SessionCreated(**kept, title=plan.title),
            *switch_agent(sessions, old, agent, sender),
            *(ContextPut(key=key, value=value) for key, value in services.store.context(old.id).items()),
            PlanUpdated(plan=plan.model_copy(update={"message_id": None})),
        )
    services.publisher.log(old.id, PlanUpdated(plan=plan.model_copy(update={"built_in": session_id})))
    # Not in the prompt's own text, where the planner's `@path` would count as the user's consent.
    told = {"expanded": "\n\n".join([prompt.text, *_said_since(services.store, old.id, plan)])}
    try:
        input_id = await admission.prompt(sessions, prompt.model_copy(update={"session_id": session_id}), sender, told)
    except AgentlsError:
        services.publisher.log(old.id, PlanUpdated(plan=old.plan))
        await operations.delete(sessions, session_id, force=True)
        raise
    return Admitted(id=input_id, session_id=session_id)


def switch_agent(sessions: Sessions, session: Session, agent: str, sender: Sender) -> list[EventData]:
    if session.agent == agent:
        return []
    usual = operations.defaults(sessions.services, Path(session.workspace), sender, agent)
    return [SessionUpdated(agent=agent, model=usual.model if "model" in session.defaults else None)]


def _approved(sessions: Sessions, params: ApprovePlanParams) -> Plan:
    plan = _decided(sessions, params, params.text)
    if is_busy(sessions, params.session_id):
        raise AgentlsError("plan.busy", "The agent is at work, and may change the plan. Stop it, or wait for it.")
    return plan.model_copy(update={"status": "approved"})


def _decided(sessions: Sessions, params: PlanParams, text: str | None) -> Plan:
    """The proposed plan, with the user's text. With none, they mean the planner's last answer."""
    store = sessions.services.store
    session = store.session(params.session_id)
    if plan := session.plan:
        _check_seen(plan, params)
    if not plan or plan.status != "proposed":
        answer = _last_answer(store, session.id) if params.plan_id is None and not session.parent_id else None
        if answer and not (plan and plan.message_id == answer[0]):
            plan = proposal(answer[1], answer[0])
        elif plan:
            raise AgentlsError("plan.approved", "The plan has been approved already. /plan TASK makes another.")
        else:
            raise AgentlsError("plan.none", "The session has no plan. /plan TASK makes one.")
    if text is not None and text.strip() != plan.text.strip():
        plan = proposal(text, plan.message_id, edited=True)
    if not plan.text.strip():
        raise AgentlsError("plan.invalid", "The plan is empty. To drop it, dismiss it.")
    if len(plan.text) > MAX_PLAN:
        raise AgentlsError("plan.invalid", f"A plan may have {MAX_PLAN:,} characters at most.")
    return plan


def _check_seen(plan: Plan, params: PlanParams) -> None:
    if params.plan_id not in (None, plan.id):
        raise AgentlsError("plan.changed", "The plan has changed since you opened it. Look at it again.")


def is_busy(sessions: Sessions, session_id: str) -> bool:
    """A run that has ended its last turn is as good as over."""
    runtime = sessions.get(session_id)
    return bool(runtime.run and runtime.run.turn.begun)


def _last_answer(store: Store, session_id: str) -> tuple[str, str] | None:
    """Its id and its text, if the planner has the last word."""
    last = store.messages.last_spoken(session_id)
    if not (isinstance(last, AssistantMessage) and last.agent == PLANNER and last.finish == "stop"):
        return None
    return last.id, _text_of(last)


def _said_since(store: Store, session_id: str, plan: Plan) -> list[str]:
    """A planner may agree to a change without writing the plan again, and a fresh context must not lose that."""
    if not (plan.message_id and store.messages.exists(session_id, plan.message_id)):
        return []
    said = []
    for _, each in store.messages.between(session_id, store.messages.find(session_id, plan.message_id)[0]):
        if isinstance(each, UserMessage) and not each.synthetic:
            said.append(f"I said: {each.text}")
        elif isinstance(each, AssistantMessage) and each.agent == PLANNER and each.finish == "stop":
            said.append(f"The planner said: {_text_of(each)}")
    return ["This was said after the plan was written. What I settled here holds too.", *said] if said else []


def _text_of(message: AssistantMessage) -> str:
    return "".join(part.text for part in message.parts if isinstance(part, TextPart) and part.type == "text")
