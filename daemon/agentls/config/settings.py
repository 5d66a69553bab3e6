"""What `config.toml` may hold."""

from typing import Literal

from pydantic import Field

from agentls.config.extensions import Hooks, McpServer
from agentls.config.providers import ProviderSettings
from agentls.config.section import Section
from agentls_protocol.sessions import Mode

SavePolicy = Literal["clean", "always", "never"]


class Rules(Section):
    allow: list[str] = []
    ask: list[str] = []
    deny: list[str] = []


class AgentSettings(Section):
    """Fields that are left out keep the built-in agent's values."""

    description: str | None = None
    prompt: str | None = None
    model: str | None = None
    tools: list[str] | None = None
    permissions: Rules = Field(default_factory=Rules)
    steps: int | None = Field(default=None, ge=1)
    read_only: bool | None = None
    skills: list[str] | None = None


class Limits(Section):
    cost: float | None = Field(default=None, gt=0)
    """Dollars per session, its children included."""
    parallel_tools: int = Field(default=8, ge=1)
    parallel_requests: int = Field(default=8, ge=1)
    """Model requests at once, for a session and its children."""
    fan_out: int = Field(default=8, ge=1)
    depth: int = Field(default=2, ge=0)
    children: int = Field(default=64, ge=0)
    kernels: int = Field(default=8, ge=1)
    """Kernels alive at once in the daemon. The longest idle one makes room."""


class Settings(Section):
    model: str | None = None
    agent: str = "build"
    mode: Mode = "ask"
    save: SavePolicy = "clean"
    pass_env: list[str] = []
    idle_exit: float = Field(default=900, gt=0)
    """Seconds with no client and no work after which the daemon exits."""
    providers: dict[str, ProviderSettings] = {}
    permissions: Rules = Field(default_factory=Rules)
    agents: dict[str, AgentSettings] = {}
    limits: Limits = Field(default_factory=Limits)
    mcp: dict[str, McpServer] = {}
    hooks: Hooks = Field(default_factory=Hooks)

    def __hash__(self) -> int:
        """By identity, so that what follows from them can be cached: they are one object until a file changes."""
        return id(self)
