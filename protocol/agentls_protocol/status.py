"""What is set up: the daemon, models, agents, commands and trust."""

from typing import Literal

from agentls_protocol.base import Model, Open, Opt, Params, WorkspaceParams
from agentls_protocol.errors import Action


class RunningServer(Model):
    """A language server that the daemon runs."""

    name: str
    workspace: str
    pid: int
    sandboxed: bool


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
    jobs: int = 0
    """Background jobs that run now."""
    language_servers: list[RunningServer] = []
    outdated: Opt[str] = None
    """What has happened to its install, if that was replaced, moved or removed. It then exits once it is idle."""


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


class EffortListParams(WorkspaceParams):
    model: Opt[str] = None
    """Left out, every level is listed."""


class EffortInfo(Model):
    name: str
    description: str


class AgentInfo(Model):
    name: str
    description: str


class CommandListParams(WorkspaceParams):
    builtins: bool = False
    """Also list the built-in commands, last. One of the user's own hides a built-in of the same name."""


class CommandInfo(Model):
    """A prompt that starts with `/NAME` is expanded by the daemon or, if it is built in, carried out."""

    name: str
    description: str
    builtin: Opt[bool] = None
    """The daemon carries it out."""
    takes_attachments: Opt[bool] = None
    """Of a built-in: its text can reach the model, so attachments and mentions go with it. The others refuse them."""
    argument: Opt[str] = None
    """A built-in's argument, such as `MODEL`. In brackets, it may be left out. Without this, it takes none.

    For one of the user's own, it is only its `argument-hint`.
    """
    action: Opt[Open[Action]] = None
    """What the client does when `/NAME` is all of the prompt. The daemon would refuse that, as it needs a screen."""


class DoctorParams(WorkspaceParams):
    probe: bool = False
    """Also make one tiny request to each model in use, which proves its key. It needs the access to prompt."""
    model: Opt[str] = None
    """Examine this model in place of the default one."""


class Check(Model):
    name: str
    status: Open[Literal["ok", "warning", "error"]]
    message: str
    fix: Opt[str] = None


class TrustQuery(Params):
    workspace: str


class Trust(Model):
    trusted: bool
    """Also true when there is nothing to trust, and while what release 0.1.0 trusted is unchanged."""
    digest: str
    grants: list[str]
    """What the workspace's own settings would do once trusted, a line each."""
    waiting: Opt[list[str]] = None
    """As much of `grants` as does not hold yet. With `trusted`, it is what release 0.1.0 did not read."""


class TrustParams(TrustQuery):
    digest: str | None
    """The one from `trust.get`, so that only what was shown is trusted. Null withdraws trust."""
