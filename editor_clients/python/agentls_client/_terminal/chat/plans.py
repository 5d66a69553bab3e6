"""Deciding on a plan, and on a review's findings."""

from textwrap import indent
from typing import Any

from rich.text import Text

from agentls_client._terminal.chat.chat import Chat
from agentls_client._terminal.chat.dialogs import Dismissed, Field, Page
from agentls_client._terminal.chat.sending import Sending
from agentls_client._terminal.chat.shell import edited, open_in_editor
from agentls_client._terminal.markdown import Markdown
from agentls_client._terminal.paths import near
from agentls_client._terminal.sanitize import harmless, one_line
from agentls_protocol import methods
from agentls_protocol._patience import INTERACTIVE_PATIENCE
from agentls_protocol.errors import AgentlsError
from agentls_protocol.findings import Finding, FindingsParams, FixParams, GetReviewParams
from agentls_protocol.plans import ApprovePlanParams, EditPlanParams, PlanParams, RevisePlanParams

_PLAN_KEYS = {
    "y": "y build it here",
    "f": "f build it in a fresh context",
    "e": "e edit",
    "c": "c send it back",
    "d": "d drop it",
}
_FINDING_KEYS = {
    "f": "f fix",
    "c": "c fix with a note",
    "d": "d dismiss",
    "n": "n/p next, previous",
    "a": "a fix all",
    "e": "e edit",
    **dict.fromkeys(["p", "left", "right"], ""),
}
_SEVERITIES = {"error": "bold red", "warning": "bold yellow", "info": "bold blue"}


async def plan(chat: Chat, sending: Sending) -> None:
    if chat.session is None or (shown := chat.session.plan) is None:
        await chat.choose(agent="plan")
        return chat.say("The agent is now plan. Say what it should plan.")
    request, session_id = chat.client.request, chat.session.id
    while True:
        state = Text(f"  {one_line(shown.status)}{', and edited by you' * bool(shown.edited)}", "dim")
        keys = _PLAN_KEYS if shown.status == "proposed" else {"d": "d drop it"}
        key = await Page(chat.window, chat.screen, "Plan", state, _prose(chat, shown.text), keys).answer()
        meant: dict[str, Any] = {"session_id": session_id, "plan_id": shown.id}
        if key == "e":
            if (text := await edited(chat, shown.text, "plan.md")) != shown.text.rstrip("\n"):
                try:
                    shown = await request(methods.PLAN_EDIT, EditPlanParams(**meant, text=text))
                except AgentlsError:
                    chat.composer.restore(chat.composer.drafts.folded(text))
                    raise
        elif key == "d":
            if await chat.confirm("Drop the plan?"):
                await request(methods.PLAN_DISMISS, PlanParams(**meant))
                return chat.say("The plan is dropped.")
        elif key == "c":
            feedback = await Field(chat.window, "What should change?", hint="Enter sends the plan back").answer()
            chat.composer.drafts.remember(feedback)
            await chat.ready()
            revised = RevisePlanParams(**meant, feedback=feedback.strip() or None, patience=INTERACTIVE_PATIENCE)
            return await sending.follow(await request(methods.PLAN_REVISE, revised))
        else:
            await chat.ready()
            approval = ApprovePlanParams.model_validate(
                {**meant, "fresh": key == "f", "patience": INTERACTIVE_PATIENCE}
            )
            return await sending.follow(await request(methods.PLAN_APPROVE, approval))


async def findings(chat: Chat) -> None:
    meant = GetReviewParams(session_id=chat.handle.id) if chat.session else GetReviewParams(workspace=chat.workspace)
    index = 0
    while (review := (await chat.client.request(methods.REVIEW_GET, meant)).review) and review.findings:
        if chat.session is None:  # a fix is a turn of the review's own session
            await chat.open(review.session_id)
            chat.narrow_mode()
        finding = review.findings[index % len(review.findings)]
        title = f"Finding {finding.number} of {len(review.findings)} in {one_line(review.subject)}"
        lines = [
            *chat.screen.wrapped(Text(f"  {one_line(finding.title)}", "bold"), 2),
            *_prose(chat, indent(finding.body, "  ")),
        ]
        key = await Page(chat.window, chat.screen, title, _place(finding), lines, _FINDING_KEYS).answer()
        chosen = FindingsParams(session_id=review.session_id, review_id=review.id, numbers=[finding.number])
        try:
            await _decide(chat, key, finding, chosen)
        except Dismissed as left:
            chat.composer.drafts.remember(left.typed)
            continue
        except AgentlsError as error:
            chat.complain(error)
            continue
        if key == "a":
            return None
        index += {"p": -1, "left": -1, "e": 0}.get(key, 1)
    return chat.say("The review found nothing." if review else "There is no review yet. /review starts one.")


async def _decide(chat: Chat, key: str, finding: Finding, chosen: FindingsParams) -> None:
    if key == "e":
        await open_in_editor(chat, finding.path, finding.start_line)
    elif key == "d":
        await chat.client.request(methods.FINDING_DISMISS, chosen)
    elif key in ("f", "c", "a"):
        fix = FixParams(patience=INTERACTIVE_PATIENCE, **dict(chosen))
        fix.numbers = None if key == "a" else fix.numbers
        if key == "c":
            fix.note = await Field(
                chat.window, f"A note on finding {finding.number}", hint="Enter has it fixed"
            ).answer()
            chat.composer.drafts.remember(fix.note)
        await chat.ready()
        await chat.client.request(methods.FINDING_FIX, fix)


def _place(finding: Finding) -> Text:
    severity = (one_line(finding.severity), _SEVERITIES.get(finding.severity, "bold"))
    status = "" if finding.status == "open" else f"  {one_line(finding.status)}"
    return Text.assemble("  ", severity, f" {near(finding.path)}:{finding.start_line}", (status, "green"))


def _prose(chat: Chat, text: str) -> list[Text]:
    markdown = Markdown(chat.screen)
    return [
        Text(),
        *(row for line in harmless(text).strip("\n").split("\n") for row in markdown.line(line)),
        *markdown.finish(),
    ]
