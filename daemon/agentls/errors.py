"""Whatever was raised, as an error that can be logged and shown."""

import errno
import logging
import os
import traceback
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import anyio
from pydantic import ValidationError

from agentls import installation
from agentls_protocol._json import problems
from agentls_protocol.base import Error
from agentls_protocol.errors import AgentlsError

logger = logging.getLogger(__name__)

MAX_MESSAGE = 40_000
"""Characters of an error or a notice, which may quote what it is about."""
INTERRUPTED = Error(type="aborted", message="The run was interrupted.")
CRASHED = Error(type="aborted", message="The daemon stopped unexpectedly.")


def root_cause(error: BaseException) -> BaseException:
    """The first error inside a task group's, however deep."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and in turn each that led to it."""
    seen: set[int] = set()  # one that was raised out of its group has that group as its context
    while error and id(error := root_cause(error)) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def explain(error: BaseException) -> str:
    """The cause, as part of a sentence."""
    error = root_cause(error)
    for cause in causes(error):  # the `mcp` package names only the class of what our store raised
        if isinstance(cause, AgentlsError) and cause.type in ("keyring.unavailable", "secrets.failed"):
            return cause.message
    if isinstance(error, ValidationError):
        return problems(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error) or type(error).__name__


def out_of_descriptors(error: BaseException) -> AgentlsError | None:
    """The error to show, if that is why this one was raised."""
    try:
        os.close(os.open(os.devnull, os.O_RDONLY))  # SQLite does not say why it cannot open a file
    except OSError as refusal:
        error = refusal
    if not any(isinstance(each, OSError) and each.errno in (errno.EMFILE, errno.ENFILE) for each in causes(error)):
        return None
    return AgentlsError(
        "daemon.out-of-descriptors",
        "The daemon has too many open files. Run less at once, or raise the hard limit (`ulimit -Hn`) and restart it.",
    )


def outside_cause(error: BaseException) -> AgentlsError | None:
    """The error to show for an unexpected one, if the daemon's circumstances explain it."""
    if change := installation.change():  # a library, or a file of data, may be gone too
        return AgentlsError("daemon.outdated", change)
    if isinstance(cause := root_cause(error), MemoryError):
        return AgentlsError("daemon.out-of-memory", "The daemon ran out of memory for this. Try a smaller part.")
    if isinstance(cause, RuntimeError) and str(cause) == "can't start new thread":  # Python gives no errno
        why = "The daemon could not start a thread: it is out of memory, or at the limit of processes (`ulimit -u`)."
        return AgentlsError("daemon.out-of-memory", f"{why} Run less at once.")
    return out_of_descriptors(error)


def describe(error: BaseException) -> Error:
    error = root_cause(error)
    if isinstance(error, AgentlsError):
        return Error.of(error)
    if isinstance(error, anyio.get_cancelled_exc_class()):
        return INTERRUPTED
    if isinstance(error, MemoryError):
        traceback.clear_frames(error.__traceback__)  # they hold what filled it, and going on needs some
    logger.error("Unexpected failure", exc_info=error)
    if cause := outside_cause(error):
        return Error.of(cause)
    return Error(type="unknown", message=f"A bug in agentls ({type(error).__name__}). Its log has the details.")


async def logging_failure(function: Callable[..., Awaitable[Any]], *args: Any) -> None:
    """Runs background work so that its failure does not take its task group along."""
    try:
        await function(*args)
    except Exception:
        logger.exception("Background work failed")
