"""What is set up: the daemon, models, agents, commands and trust."""

from typing import Literal

from agentls_protocol.base import Model, Open, Opt, Params


class DaemonStatus(Model):
    pid: int
    version: str
    socket: str
    database: str
    log: str
    config: str
    clients: int
    running: int
    """Sessions with work in hand."""


class StopParams(Params):
    force: bool = False
    """Interrupt running work instead of refusing."""


class ModelInfo(Model):
    id: str
    """PROVIDER/MODEL."""
    wire: str
    default: bool = False
    context: Opt[int] = None
    input_price: Opt[float] = None
    """Dollars per million tokens."""
    output_price: Opt[float] = None


class AgentInfo(Model):
    name: str
    description: str


class CommandInfo(Model):
    """A prompt that starts with `/NAME` is expanded by the daemon."""

    name: str
    description: str


class Check(Model):
    name: str
    status: Open[Literal["ok", "warning", "error"]]
    message: str
    fix: Opt[str] = None


class TrustQuery(Params):
    workspace: str


class Trust(Model):
    trusted: bool
    """Also true when there is nothing to trust."""
    digest: str
    grants: list[str]
    """What the workspace's own settings would do once trusted, a line each."""


class TrustParams(TrustQuery):
    digest: str | None
    """The one from `trust.get`, so that only what was shown is trusted. Null withdraws trust."""
