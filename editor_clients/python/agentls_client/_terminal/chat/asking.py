"""Asks: shown whole, one at a time, and answered in the composer."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import get_args

from rich.text import Text

from agentls_client._terminal.answers import CLOSED, SCOPES, meaning, option_or_words, suggestion
from agentls_client._terminal.chat.chat import Chat
from agentls_client._terminal.chat.dialogs import Dismissed, Field, hint_lines
from agentls_client._terminal.chat.drafts import CLIPPING
from agentls_client._terminal.chat.menu import Choice
from agentls_client._terminal.chat.sending import Sending
from agentls_client._terminal.markdown import inline
from agentls_client._terminal.sanitize import exact, harmless, one_line
from agentls_protocol.asks import Ask, RuleScope
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import Event

SETTLE_SECONDS = 0.3
"""An ask takes the composer only once that has been empty and untouched for so long, with the ask on the screen."""
_LATE_SECONDS = 3
_ENTER = {
    "once": "Enter allows it once",
    "always": "Enter allows it, and saves the rule",
    "suggested": "Enter allows it, and saves the suggested rule",
    "edit": "Enter lets you edit the rule",
    "save": "Enter saves those files, and allows it",
    "reject": "Enter refuses it, and stops the turn",
    "feedback": "Enter refuses it, and sends your words",
    "unclear": "Enter asks whether that allows it",
}


class Asking:
    def __init__(self, chat: Chat, sending: Sending) -> None:
        self.ask: Ask | None = None
        """The one on the screen."""
        self._chat, self._sending, self._composer = chat, sending, chat.composer
        self._since = 0.0
        self._last: tuple[Ask, float] | None = None
        """The one before, and when it went."""
        self._answered: set[str] = set()

    def update(self) -> None:
        chat, composer = self._chat, self._composer
        ask = next(iter(chat.conversation.asks), None) if chat.conversation else None
        if (ask and ask.id) != (self.ask and self.ask.id):
            if composer.answering and self.ask and _is_key(composer.text, self.ask):
                composer.replace("")  # a `y` that came too late is no message
            self._last = (self.ask, time.monotonic()) if self.ask else None
            self.ask, self._since, composer.answering = ask, time.monotonic(), None
            if ask:
                chat.transcript.gap()
                chat.transcript.ask(ask)
                chat.ring()
        if not chat.window.has_keys(composer):
            self._since = time.monotonic()
        settled = time.monotonic() - max(self._since, chat.window.last_key) > SETTLE_SECONDS
        if ask and ask.id not in self._answered and settled and not composer.text:
            composer.answering = ask.id

    async def heed(self, event: Event) -> None:
        if event.type == "ask.closed" and self.ask and self.ask.id == (ask_id := event.data["askId"]):
            if self.ask.kind == "question" and event.data["answer"] not in (None, "reject"):
                self._chat.say(Text(f"  → {harmless(event.data['answer'])}", "blue"))
            elif self.ask.child_id and (words := event.data.get("feedback")):  # a child's calls are not printed
                self._chat.say(Text(f"  → {harmless(words)}", "blue"))
            if ask_id not in self._answered and event.data["answer"] is not None:
                self._chat.say("  Answered elsewhere.")
        self.update()

    def misplaced(self, typed: str) -> str | None:
        """Why a bare answer that was typed just before or after an ask is no answer, and no message either."""
        self.update()
        if self.ask:
            return "That was typed before the question was ready. Type it again." if _is_key(typed, self.ask) else None
        last, closed = self._last or (None, 0)
        late = last and self._chat.busy and time.monotonic() - closed < _LATE_SECONDS and _is_key(typed, last)
        return "That was answered already." if late else None

    def refused_by(self, draft: str) -> str | None:
        """The permission that a draft from before it would refuse. As a message, it would wait behind that call."""
        ask, is_seen = self.ask, time.monotonic() - self._since > SETTLE_SECONDS
        refuses = ask and is_seen and ask.kind == "permission" and meaning(CLIPPING.sub("", draft), ask) == "feedback"
        return ask.id if ask and refuses and ask.id not in self._answered else None

    async def answer(self, ask_id: str, typed: str) -> None:
        if (ask := self.ask) is None or ask.id != ask_id:
            raise AgentlsError("ask.answered", "That was answered elsewhere in the meantime.")
        words = self._sending.unfolded(typed).strip()
        is_free_text = ask.kind == "question" or CLIPPING.search(typed) or meaning(words, ask) == "feedback"
        if is_free_text and await self._sending.attachments(typed):  # which only a prompt can have
            with self._answering(ask):
                return await self._sending.send(typed, ask_id=ask.id)
        if ask.kind == "question":
            return await self._send(ask, option_or_words(words, ask))
        match meaning(words, ask):
            case "once" | "save" | "reject" as answer:
                await self._send(ask, answer)
            case "always":
                await self._save(ask, None, None)
            case "suggested":
                await self._save(ask, *suggestion(ask))
            case "edit":
                await self._edit_rules(ask)
            case "feedback":
                await self._send(ask, "reject", feedback=words)
            case "unclear":
                await self._clarify(ask, typed, words)
            case _:
                self._composer.answer_again(typed, ask.id)
        return None

    @property
    def is_settling(self) -> bool:
        return self.ask is not None and time.monotonic() - self._since <= 2 * SETTLE_SECONDS

    def title(self, ask: Ask) -> Text:
        others = len(self._chat.conversation.asks) - 1 if self._chat.conversation else 0
        lead = "Question" if ask.kind == "question" else "Allow?"
        more = f" (1 of {others + 1})" if others > 0 else ""
        what = f"{ask.call.label} {ask.call.summary}" if ask.command and ask.call else ask.title
        line = one_line(exact(what[:500]))
        return Text.assemble((lead + more, "bold yellow"), " ", inline(line, "") if ask.kind == "question" else line)

    def placeholder(self, ask: Ask) -> str:
        if ask.kind == "question":
            return "A number, or your own words" if ask.options else "Your answer"
        return "y or n, or say what to do instead"

    def hints(self, ask: Ask, width: int) -> list[Text]:
        typed = self._composer.text
        if self._composer.answering is None:
            refuses = self.refused_by(typed) and not typed.startswith("/")
            enter = [_ENTER["feedback"], "Tab queues them"] if refuses else ["Enter sends this as a message"]
            return hint_lines([*enter, "Ctrl-S sets it aside, to answer"], width) if typed else []
        if typed.startswith(("/", "!")):
            return []
        if ask.kind == "question":
            return hint_lines(["Enter answers", "Tab queues it as a message", "Esc stops the turn"], width)
        if typed and (effect := _ENTER.get(meaning(typed, ask))):
            lines = hint_lines([effect, *["Tab queues it as a message"] * (len(typed) > 2)], width)
        else:
            keys = ["y allows it once", *["w saves those files first"] * bool(ask.unsaved), "n refuses, and stops"]
            lines = hint_lines([*keys, *["e edits the rule"] * bool(ask.rules or ask.suggested)], width)
        rules, scope = suggestion(ask)
        offers = [("a", ask.rules, "project"), *[("s", rules, scope)] * ((rules, scope) != (ask.rules, "project"))]
        for key, saved, where in offers:
            line = Text.assemble("  ", (key, "bold"), (f" always, {SCOPES[where]}: ", "dim"), _listed(saved))
            lines += self._chat.screen.folded(line, 4) if saved else []
        return lines

    async def _clarify(self, ask: Ask, typed: str, words: str) -> None:
        choices = [
            Choice(True, "Yes, allow it", "and send my words as a message"),
            Choice(False, "No, refuse it", "with my words"),
        ]
        try:
            allowed = await self._chat.decide("That says yes, and more. What should happen?", choices, selected=None)
        except Dismissed:
            self._composer.answer_again(typed, ask.id)
            return
        if allowed:
            await self._sending.send(typed)  # first, so that the model's next step has it
        await self._send(ask, "once" if allowed else "reject", feedback=None if allowed else words)

    async def _edit_rules(self, ask: Ask) -> None:
        (rules, scope), chat = suggestion(ask), self._chat
        while True:
            edited = []
            for number, rule in enumerate(rules or [""], 1):
                title = "Edit the rule" + f" ({number} of {len(rules)})" * (len(rules) > 1)
                edited.append(
                    (await Field(chat.window, title, rule, "Enter accepts · empty drops it").answer()).strip()
                )
            if not (rules := [rule for rule in edited if rule]):
                return None
            choices = [Choice(name, SCOPES[name].capitalize()) for name in get_args(RuleScope)]
            scope = await chat.decide("Allow it now, and always…", choices, selected=[*SCOPES].index(scope))
            try:
                return await self._save(ask, rules, scope)
            except AgentlsError as error:
                if error.type in CLOSED:
                    raise
                chat.say(Text(f"! {harmless(error.message)}", "yellow"))

    async def _save(self, ask: Ask, rules: list[str] | None, scope: RuleScope | None) -> None:
        await self._send(ask, "always", rules=rules, scope=scope)
        if saved := rules or ask.rules:
            self._chat.say(f"  Saved {SCOPES[scope or 'project']}: {_listed(saved).plain}")

    async def _send(
        self,
        ask: Ask,
        answer: str,
        *,
        feedback: str | None = None,
        rules: list[str] | None = None,
        scope: RuleScope | None = None,
    ) -> None:
        with self._answering(ask):
            await self._chat.client.session(ask.session_id).answer(ask, answer, feedback, rules=rules, scope=scope)

    @contextmanager
    def _answering(self, ask: Ask) -> Iterator[None]:
        self._answered.add(ask.id)
        try:
            yield
        except BaseException:
            self._answered.discard(ask.id)
            raise


def _is_key(typed: str, ask: Ask) -> bool:
    if ask.kind == "question":
        return typed.strip() in map(str, range(1, len(ask.options) + 1))
    return meaning(typed, ask) not in ("feedback", "unclear", "slip")


def _listed(rules: list[str]) -> Text:
    return Text(", ".join(exact(rule).replace("\n", "\\n") for rule in rules), "cyan")
