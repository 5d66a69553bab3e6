"""What the terminal commands share: their parser, their connection, and which session is meant.

The typed client and rich load only when they are used.
"""

import argparse
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from agentls_client._replies import Message
from agentls_client._terminal.early_client import Caller
from agentls_client._terminal.sanitize import harmless, one_line
from agentls_protocol._choices import MAX_PATIENCE
from agentls_protocol._transport import own_python
from agentls_protocol.errors import AgentlsError

if TYPE_CHECKING:
    from agentls_client._client import Client
    from agentls_client._terminal.screen import Screen
    from agentls_protocol.sessions import Session

Options = argparse.Namespace
T = TypeVar("T")
Body = Callable[["Client", "Screen", Options], Awaitable[T]]


class Left(Exception):
    """A signal told the command to leave. The session goes on without it."""

    def __init__(self, code: int) -> None:
        self.code = code


class _Formatter(argparse.HelpFormatter):
    def _fill_text(self, text: str, width: int, indent: str) -> str:
        """Prose is fitted to the terminal, and examples stay as they are."""
        return text if text.startswith("examples:") else super()._fill_text(text, width, indent)


class Command(argparse.ArgumentParser):
    def __init__(self, name: str, description: str, examples: str, *, json: str | None, session: bool = False) -> None:
        super().__init__(
            f"agentls {name}",
            description=description,
            epilog=examples,
            formatter_class=_Formatter,
            allow_abbrev=False,  # an abbreviation would break when a later release adds a flag
        )
        if session:
            self.add_argument(
                "session", nargs="?", metavar="SESSION", help="its id, or the start of it (default: the latest here)"
            )
        if json:
            self.flag("--json", help=json)

    def patience(self) -> None:
        self.add_argument(
            "--patience", type=_patience, metavar="SECONDS", help="wait this long for a provider or the network"
        )

    def flag(self, *names: str, help: str) -> None:
        self.add_argument(*names, action="store_true", help=help)

    def execute(self, body: Body[int], arguments: list[str]) -> int:
        return execute(body, self.parse_intermixed_args(arguments))


def _patience(given: str) -> float:
    with suppress(ValueError):
        if 0 <= (seconds := float(given)) <= MAX_PATIENCE:
            return seconds
    raise argparse.ArgumentTypeError(f"{given[:40]!r} is not a plain number of seconds, from 0 to {MAX_PATIENCE:,}")


def positive(kind: type[int] | type[float]) -> Callable[[str], float]:
    def parse(given: str) -> float:
        with suppress(ValueError):
            if 0 < (number := kind(given)) <= 10**9:
                return number
        what = "a whole number from 1" if kind is int else "a plain number above 0"
        raise argparse.ArgumentTypeError(f"{given[:40]!r} is not {what}, up to 1,000,000,000")

    return parse


def execute(body: Body[T], options: Options) -> T:
    import anyio

    from agentls_client._client import connect
    from agentls_client._terminal.screen import Screen

    async def connected() -> T:
        screen = Screen()
        async with connect() as client:
            if client.warning:
                screen.note(f"agentls: {harmless(client.warning)}")
            with checked_input():
                return await body(client, screen, options)

    try:
        return anyio.run(connected)
    except Left as left:
        raise SystemExit(left.code) from None


@contextmanager
def checked_input() -> Iterator[None]:
    """Invalid params come from the user's input. Any other type that is invalid comes from the daemon's answer."""
    from pydantic_core import ValidationError

    from agentls_protocol._json import problems

    try:
        yield
    except ValidationError as error:
        from agentls_protocol.base import Params

        if error.title in _names_below(Params):
            raise AgentlsError("usage", f"That cannot be used: {problems(error)}.") from None
        cure = "Run `agentls daemon stop`, and try again."
        raise AgentlsError("internal", f"The daemon's answer cannot be read: {problems(error)}. {cure}") from None


def _names_below(base: type) -> set[str]:
    return {base.__name__}.union(*map(_names_below, base.__subclasses__()))


def own_command(*arguments: str) -> list[str]:
    return [*own_python(), "-m", "agentls.cli", *arguments]


def here() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise AgentlsError("usage", "The current folder no longer exists.") from None


def up_to_the_repository() -> list[str]:
    """This folder, and each above it up to the root of its git repository. Empty if it is in none."""
    folders = [here()]
    while not os.path.exists(os.path.join(folders[-1], ".git")):
        if (parent := os.path.dirname(folders[-1])) == folders[-1]:
            return []
        folders.append(parent)
    return folders


async def workspace_here(client: Caller) -> str:
    """This folder; or, if it has no session, the nearest one above it in the same repository that has."""
    folders = up_to_the_repository()
    for folder in folders if folders[1:] else ():
        if await _listed(client, workspace=folder, limit=1):
            return folder
    return here()


async def find_session(client: Caller, given: str | None) -> "Session":
    return _typed(await find_session_json(client, given))


async def find_session_json(client: Caller, given: str | None) -> Message:
    if given is not None:
        found = await _listed(client, idPrefix=given[:200] or " ", limit=6)
        if not found:
            raise AgentlsError("session.not-found", f"There is no session {given!r}. `agentls sessions` lists them.")
        if len(found) > 1:
            some = "".join(f"\n  {each['id']}  {one_line(each['title'])[:60]}" for each in found[:5])
            raise AgentlsError("usage", f"Several sessions start with {given!r}:{some}" + "\n  …" * (len(found) > 5))
        return found[0]
    if found := await _listed(client, workspace=await workspace_here(client), limit=1):
        return found[0]
    raise AgentlsError("session.not-found", "This folder has no session yet. `agentls sessions --all` lists all.")


async def find_changing_session(client: Caller, screen: "Screen", given: str | None) -> "Session":
    """Without an id, the latest that changed files: a question asked since then does not hide its work."""
    latest = await find_session(client, given)
    found = [] if given is not None else await _listed(client, workspace=latest.workspace, changed=True, limit=1)
    changing = _typed(found[0]) if found else latest
    if changing.id != latest.id:
        screen.note(f"In the last session that changed files: {one_line(changing.title)[:80]} ({changing.id})")
    return changing


async def _listed(client: Caller, **params: Any) -> list[Message]:
    return list((await client.call("session.list", **params))["items"])


def _typed(session: Message) -> "Session":
    from agentls_client._terminal.paths import remember_worktree
    from agentls_protocol.sessions import Session

    remember_worktree(typed := Session.model_validate(session))
    return typed
