"""Whatever was raised, as an error that can be logged and shown."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import anyio

from agentls_protocol.base import Error
from agentls_protocol.errors import AgentlsError

logger = logging.getLogger(__name__)

INTERRUPTED = Error(type="aborted", message="The run was interrupted.")
CRASHED = Error(type="aborted", message="The daemon stopped unexpectedly.")


def root_cause(error: BaseException) -> BaseException:
    """The first error inside a task group's, however deep."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and in turn each that led to it."""
    while error:
        yield (error := root_cause(error))
        error = error.__cause__ or error.__context__


def describe(error: BaseException) -> Error:
    error = root_cause(error)
    if isinstance(error, AgentlsError):
        return Error.of(error)
    if isinstance(error, anyio.get_cancelled_exc_class()):
        return INTERRUPTED
    logger.error("Unexpected failure", exc_info=error)
    return Error(type="unknown", message=f"A bug in agentls ({type(error).__name__}). Its log has the details.")


async def logging_failure(function: Callable[..., Awaitable[Any]], *args: Any) -> None:
    """Runs background work so that its failure does not take its task group along."""
    try:
        await function(*args)
    except Exception:
        logger.exception("Background work failed")
