"""The test kit: a real daemon, a scripted model and a fake editor. pytest finds its `agentls` fixture by itself."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentls.testing._chat import Chat, TurnReport
    from agentls.testing._recorder import Recorder
    from agentls.testing._rig import Rig

__all__ = ["Chat", "Recorder", "Rig", "TurnReport"]

_HOMES = {"Chat": "_chat", "TurnReport": "_chat", "Recorder": "_recorder", "Rig": "_rig"}


def __getattr__(name: str) -> Any:
    # Lazy, because pytest imports this package on every run of every project that has agentls installed.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
