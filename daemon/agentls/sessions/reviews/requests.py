"""What the user asks for: a review, and that its findings be fixed or dismissed."""

from pathlib import Path
from typing import Any

from agentls.config.agents import builder
from agentls.sessions import admission
from agentls.sessions.approval import is_busy, switch_agent
from agentls.sessions.inbox import Sender
from agentls.sessions.manager import Sessions
from agentls.sessions.reviews.findings import in_words, placed, remember
from agentls.store.ids import new_id
from agentls.workspace.workspace import folder_of
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import EventData, ReviewUpdated
from agentls_protocol.findings import Finding, FindingsParams, FixParams, Review, ReviewRequest
from agentls_protocol.sessions import PromptParams


def parse(argument: str) -> dict[str, str]:
    """`/review [uncommitted | session | branch | against BASE] [WORDS]`, as the fields of a request.

    The flags of `agentls review` are taken for these words.
    """
    first, rest = [*argument.split(None, 1), "", ""][:2]
    first = first.lower().removeprefix("--").rstrip(",:")
    if first == "branch" and rest.split()[:1] == ["against"]:
        return parse(rest)
    if rest and (first == "against" or argument.startswith("--base ")):
        base, rest = [*rest.split(None, 1), ""][:2]
        fields = {"base": base.rstrip(",:") or base, "instructions": rest}
    elif first in ("uncommitted", "session", "branch"):
        fields = {"target": first, "instructions": rest}
    else:
        fields = {"instructions": argument}
    return {name: value for name, value in fields.items() if value}


def as_command(request: ReviewRequest) -> str:
    words = ["/review", f"against {request.base}" if request.base else request.target, request.instructions]
    return " ".join(filter(None, words))


async def start(sessions: Sessions, prompt: PromptParams, request: ReviewRequest, sender: Sender) -> str:
    if request.base and request.target not in (None, "branch"):
        raise AgentlsError("rpc.invalid-params", "A `base` goes only with the target `branch`.")
    if sessions.services.store.session(prompt.session_id).parent_id:
        raise AgentlsError("session.is-child", "A child starts no review. Ask its parent.")
    # It is a turn of its own, after the one that may be under way.
    return await admission.prompt(sessions, prompt, sender, {"review": request, "delivery": "queue", "focus": None})


async def fix(sessions: Sessions, params: FixParams, sender: Sender, typed: PromptParams | None = None) -> str:
    """`typed` is the `/fix` command, if the user asks so."""
    services, prompt = sessions.services, typed or PromptParams(session_id=params.session_id, text="")
    input_id = prompt.id or new_id("msg")
    review, findings = await _chosen(sessions, params, sender)
    folder = Path(folder_of(services.store.session(params.session_id)))
    which = "this finding" if len(findings) == 1 else "these findings"
    parts = [f"Fix {which} of the review. If one is mistaken, leave it and say why.", params.note]
    text = "\n\n".join(filter(None, [*parts, *(in_words(finding, folder) for finding in findings)]))

    def hand_over() -> list[EventData]:
        session = services.store.session(params.session_id)
        agent = builder(services.config.load(Path(session.workspace)), session.agent)
        if agent != session.agent and is_busy(sessions, session.id):  # its turn would go on with a builder's tools
            raise AgentlsError("plan.busy", f"The {session.agent} agent is at work. Stop it, or wait for it, first.")
        marked = _mark(sessions, review, findings, fix_id=input_id, status="open")
        return [marked, *switch_agent(sessions, session, agent, sender)]

    prompt = prompt.model_copy(update={"id": input_id, "text": prompt.text or text})
    return await admission.prompt(sessions, prompt, sender, {"text": text, "delivery": "queue"}, hand_over)


async def dismiss(sessions: Sessions, params: FindingsParams, sender: Sender) -> list[Finding]:
    review, findings = await _chosen(sessions, params, sender)
    sessions.get(params.session_id).log(_mark(sessions, review, findings, status="dismissed"))
    return findings


async def _chosen(sessions: Sessions, params: FindingsParams, sender: Sender) -> tuple[Review, list[Finding]]:
    review = await placed(sessions.services, _latest(sessions, params.session_id, params.review_id), sender.id)
    by_number = {finding.number: finding for finding in review.findings}
    if missing := [number for number in params.numbers or () if number not in by_number]:
        raise AgentlsError("finding.not-found", f"The review has no finding {missing[0]}. It has {len(by_number)}.")
    numbers = params.numbers or [finding.number for finding in review.findings if finding.status == "open"]
    if not numbers:
        raise AgentlsError("finding.not-found", "The review has no open findings.")
    chosen = [by_number[number] for number in sorted(set(numbers))]
    for finding in chosen:  # it is stored with its place as it is now, so with the text too
        finding.blob = await remember(sessions.services, review.session_id, finding.path, sender.id)
    return review, chosen


def _mark(sessions: Sessions, review: Review, findings: list[Finding], **fields: Any) -> ReviewUpdated:
    stored = _latest(sessions, review.session_id, review.id)
    changed = {finding.number: finding.model_copy(update=fields) for finding in findings}
    marked = [changed.get(each.number, each) for each in stored.findings]
    return ReviewUpdated(review=stored.model_copy(update={"findings": marked}))


def _latest(sessions: Sessions, session_id: str, review_id: str | None) -> Review:
    if not (review := sessions.services.store.review(session_id)):
        raise AgentlsError("review.none", "The session has no review. /review makes one.")
    if review_id not in (None, review.id):
        raise AgentlsError("review.changed", "There is a later review. Look at its findings.")
    return review
