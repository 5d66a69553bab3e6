"""Gets the turn of `agentls run` under way."""

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from agentls_client._replies import ConnectionLost, Message
from agentls_client._terminal.command import Options, find_session_json, here
from agentls_client._terminal.early_client import Caller, EarlyClient
from agentls_protocol.errors import AgentlsError


@dataclass
class Sent:
    """A turn that has begun, and its session as it stood just before."""

    session: Message
    page: Message
    inbox: list[Message]
    asks: list[Message]
    time: float
    input_id: str | None = None
    """None for a turn that was resumed."""
    message: str | None = None
    """Why there is no turn to follow: what a built-in command did, or that nothing was left to resume."""

    @property
    def session_id(self) -> str:
        return str(self.session["id"])


async def send(client: EarlyClient, options: Options, committing: Callable[[], None]) -> Sent:
    """Until it calls `committing`, it has changed nothing."""
    chosen = {"agent": options.agent, "model": options.model, "mode": options.mode, "effort": options.effort}
    chosen["oneOff"] = bool(options.mode and not client.warning) or None  # an older daemon would refuse it
    created, place = None, {"worktree": True} if options.worktree else {}
    try:
        found = await find_session_json(client, options.session) if options.goes_on else None
        files = [] if options.resume else await attachments(client, found, options)
        committing()
        if found is None:
            found = created = await client.call("session.create", workspace=here(), **chosen, **place)
        elif any(chosen.values()):
            await client.call("session.update", sessionId=found["id"], **chosen)
        sent = await _before(client, found["id"])
        await (_resume(client, sent, options) if options.resume else _prompt(client, sent, files, options))
    except AgentlsError as error:
        if error.type.startswith(("connection.", "daemon.", "store.", "internal")):
            raise
        if created:
            await client.call("session.delete", sessionId=created["id"])
        if error.type == "rpc.cancelled":
            raise KeyboardInterrupt from None
        raise AgentlsError("usage", error.message) from None
    return sent


async def gets_going(client: EarlyClient, sent: Sent) -> bool:
    """False if the turn fails at once and before it reaches the model: nobody would hear of that.

    It polls, since to subscribe or to wait would count as watching, and keep the user from being notified.
    """
    while time.monotonic() < sent.time + 2:
        idle = (await client.call("session.get", sessionId=sent.session_id))["status"] == "idle"
        newest = (await client.call("session.messages", sessionId=sent.session_id, limit=1, order="desc"))["items"]
        known = [each["id"] for each in sent.page["items"]]
        if any(each["type"] != "user" and each["id"] not in known for each in newest):
            return True
        if idle:
            return False
        time.sleep(0.005)
    return True


async def _before(client: EarlyClient, session_id: str) -> Sent:
    page = await client.call(
        "session.messages", sessionId=session_id, limit=2, order="desc", include=["notice", "artifact"]
    )
    inbox = await client.call("input.list", sessionId=session_id)
    asks = await client.call("ask.list", sessionId=session_id)
    session = await client.call("session.get", sessionId=session_id)
    return Sent(session, page, inbox["items"], asks["items"], time.monotonic())


async def _prompt(client: EarlyClient, sent: Sent, files: list[Message], options: Options) -> None:
    params = {"sessionId": sent.session_id, "id": os.urandom(16).hex(), "text": options.text, **for_the_turn(options)}
    params |= {"attachments": files, "outputSchema": options.schema}
    params["typed"] = (os.isatty(0) and os.isatty(1) and not options.json) or None
    try:
        admitted = await client.call("session.prompt", **params)
    except ConnectionLost:  # the same id is admitted once
        client.reconnect()
        admitted = await client.call("session.prompt", **params)
    except AgentlsError as error:
        if error.type == "rpc.cancelled":  # by a Ctrl-C, which may have come just after it was admitted
            await client.call("session.interrupt", sessionId=sent.session_id)
            with suppress(AgentlsError):
                await client.call("input.withdraw", sessionId=sent.session_id, inputId=params["id"])
        raise
    sent.input_id, sent.message = admitted["id"], admitted.get("message")
    if fresh_id := admitted.get("sessionId"):  # its turn has begun, so it is followed from the first event
        sent.session = await client.call("session.get", sessionId=fresh_id)
        sent.page, sent.inbox, sent.asks = {"items": [], "nextCursor": None, "seq": 0}, [], []


async def _resume(client: EarlyClient, sent: Sent, options: Options) -> None:
    last = await client.call("session.resume", sessionId=sent.session_id, wait=False, **for_the_turn(options))
    if last["outcome"]:
        sent.message = "There is nothing to resume: no turn is unfinished, and no prompt waits."


def for_the_turn(options: Options) -> Message:
    limits = {"seconds": options.timeout, "cost": options.max_cost, "steps": options.max_steps}
    given = {name: value for name, value in limits.items() if value is not None}
    patience = {} if options.patience is None else {"patience": options.patience}
    return {"allow": options.allow, "deny": options.deny or None, "limits": given or None} | patience


async def attachments(client: Caller, session: Message | None, options: Options) -> list[Message]:
    workspace = session["workspace"] if session else here()
    files = [{"type": "file", "path": os.path.join(here(), path)} for path in options.file]
    if builtin := await _builtin(client, workspace, options.text):
        _check_builtin(builtin, session, options)
    if not builtin or builtin.get("takesAttachments"):
        files += await _mentioned(client, session, workspace, options.typed)
    return [each for index, each in enumerate(files) if each not in files[:index]]


async def _builtin(client: Caller, workspace: str, text: str) -> Message | None:
    if not (word := text.split(maxsplit=1)[0]).startswith("/"):
        return None
    commands = (await client.call("command.list", workspace=workspace, builtins=True))["items"]
    return next((each for each in commands if each.get("builtin") and word == f"/{each['name']}"), None)


def _check_builtin(command: Message, session: Message | None, options: Options) -> None:
    name = f"/{command['name']}"
    if name in ("/worktree", "/apply", "/resolve", "/discard") and not (session and session.get("worktree")):
        return  # the daemon takes it for a prompt
    if command.get("action") and options.text.strip() == name:
        from agentls_client._terminal.actions import how_to

        way = how_to(command["action"], session["id"] if session else "SESSION")
        raise AgentlsError("usage", f"{name} alone is for a chat." + (f" Here, use: {way}" if way else ""))
    if session is None and name in ("/approve", "/fix", "/dismiss") and re.match(r"\s*\S+\s+[^\d\s]", options.text):
        return  # "/fix the typo" may be only a prompt, which is for the daemon to say
    if session is None and name not in ("/plan", "/review"):
        raise AgentlsError("usage", f"{name} acts on a session. Add -c for this folder's latest, or -s SESSION.")
    if command.get("argument") and options.piped.strip() and name != "/plan":  # or a piped file could set the mode
        raise AgentlsError("usage", f"{name} takes no piped input. Give all of it as arguments.")


async def _mentioned(client: Caller, session: Message | None, workspace: str, typed: str) -> list[Message]:
    """A mention is consent to read, so piped input has none. Paths are as the shell completes them: from here."""
    if "@" not in typed:
        return []
    folder = here() if os.path.commonpath([here(), workspace]) == workspace else workspace
    own = session["id"] if session and session.get("worktree") else None
    found = await client.call("mention.find", workspace=folder, sessionId=own, text=typed)
    attachments = [mention["attachment"] for mention in found["items"]]
    for each in attachments:
        path = os.path.join(folder, name := each.get("path", ""))
        in_the_copy = own and each["type"] == "file" and not name.startswith("~") and ":" not in name
        if in_the_copy or os.path.exists(path):  # else it is in `~`, or a buffer
            each["path"] = path
    return attachments
