"""What `config.toml` may hold, and how one table of settings lies over another."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, JsonValue, model_validator
from pydantic.types import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from agentls_protocol.sessions import Mode

Table = dict[str, Any]
Keys = tuple[str, ...]
Joins = Callable[[Keys, Any], bool]
SavePolicy = Literal["clean", "always", "never"]
EffortLevel = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
WireName = Literal["openai-chat", "openai-responses", "anthropic", "gemini"]
Count = Annotated[int, Field(ge=1)]


class Section(BaseModel):
    """A table of `config.toml`. An unknown key is a mistake worth reporting."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def is_address(url: str, *schemes: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in schemes and bool(parts.hostname) and parts.port != 0 and not re.search(r"\s", url)
    except ValueError:
        return False


def _address(*schemes: str) -> AfterValidator:
    def check(url: str) -> str:
        if not is_address(url, *schemes):
            raise ValueError(f"must be an address that starts with {':// or '.join(schemes)}://")
        return url

    return AfterValidator(check)


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("must be the name of an environment variable, not the key itself")
    return name


def _glob(pattern: str) -> str:
    if not pattern or pattern[0] == "!" or pattern[-1] == "/" or pattern.count("{") != pattern.count("}"):
        raise ValueError('must be a glob for files, such as "*.py" or "src/**/*.{ts,tsx}"')
    return pattern


def sendable(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII) or not (value.isascii() and value.isprintable()):
            raise ValueError(f"{name!r} must be a header name with one line of ASCII as its value")
    return {name.lower(): value.strip() for name, value in headers.items()}


class Price(Section):
    """Dollars per million tokens, once the whole context is over `above` tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None
    above: NonNegativeInt = 0


class ModelSettings(Section):
    context: PositiveInt | None = None
    max_output: PositiveInt | None = None
    price: Price | list[Price] | None = None
    effort: EffortLevel | None = None
    """How much the model reasons. Left out, that is the provider's choice."""
    web_search: bool = False
    """Offer the provider's own search tool."""
    images: bool | None = None
    """False puts a note in the place of each image."""
    tool_calls: Literal["native", "text"] = "native"
    """`text` is for a model with no tool calling of its own: it writes its calls in fenced blocks."""
    alternate_roles: bool | None = None
    """The chat template wants the user and the model to take turns."""
    system_role: bool | None = None
    """False sends the system prompt as the user's first message."""
    starts_thinking: bool | None = None
    """The chat template opens `<think>` itself, so a reply is reasoning up to `</think>`."""
    body: dict[str, Any] = {}


class ProviderSettings(Section):
    """Fields that are left out keep the values of the preset of the same name."""

    wire: WireName | None = None
    base_url: Annotated[str, _address("http", "https")] | None = None
    api_key_env: Annotated[str, AfterValidator(_variable_name)] | None = None
    api_key_command: str | list[str] | None = None
    region: str | None = None
    project: str | None = None
    resource: str | None = None
    profile: str | None = None
    """These four are for clouds."""
    issuer: Annotated[str, _address("http", "https")] | None = None
    """The sign-in service of `chatgpt`."""
    proxy: Annotated[str, _address("http", "https", "socks5", "socks5h")] | None = None
    timeout: PositiveFloat = 300
    """Seconds of silence after which a stream counts as stalled."""
    headers: Annotated[dict[str, str], AfterValidator(sendable)] = {}
    body: dict[str, Any] = {}
    """Merged into each request."""
    omit: list[str] = []
    """Fields of the request that this provider refuses."""
    models: dict[str, ModelSettings] = {}


class McpOAuth(Section):
    """Most servers need none of this."""

    scopes: list[str] | None = None
    client_id: str | None = None
    """For a server that lets no program register by itself."""
    client_secret: str | None = None
    issuer: str | None = None
    redirect_uri: str | None = Field(default=None, pattern=r"^http://(127\.0\.0\.1|localhost):\d{1,5}(/\S*)?$")

    @model_validator(mode="after")
    def _knows_who_gets_the_secret(self) -> Self:
        if self.client_secret and not (self.client_id and self.issuer):
            raise ValueError("`client_secret` needs `client_id`, and the `issuer` that alone may get it")
        return self


class McpServer(Section):
    """Any text here may hold `${NAME}` or `${NAME:-default}`, filled in from the environment when the server starts."""

    command: list[str] | None = Field(default=None, min_length=1)
    cwd: str = "."
    """Where `command` runs."""
    env: dict[str, str] = {}
    env_file: str | None = None
    """A file of `NAME=value` lines, under `env`."""
    url: str | None = None
    headers: dict[str, str] = {}
    oauth: McpOAuth = McpOAuth()
    sse: bool = False
    """The `url` speaks the older HTTP+SSE transport, not streamable HTTP."""
    enabled: bool = True
    wait: NonNegativeFloat = 10
    """Seconds that a step waits for the server to start. After that, its tools join when they are ready."""
    timeout: PositiveFloat = 600
    """Seconds that a call may take."""

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if self.enabled and (self.command is None) == (self.url is None):
            raise ValueError("give either `command` or `url`")
        return self


class LanguageServer(Section):
    command: list[str] = []
    files: list[Annotated[str, AfterValidator(_glob)]] = []
    """Globs, relative to `cwd`."""
    cwd: str = "."
    """Where it runs, and the root that it is given."""
    env: dict[str, str] = {}
    settings: dict[str, JsonValue] = {}
    """What it gets when it asks for its configuration."""
    options: dict[str, JsonValue] = {}
    """LSP's `initializationOptions`."""
    enabled: bool = True
    sandbox: bool = True
    """Whether it runs in the sandbox for sessions in mode `auto`."""
    timeout: PositiveFloat = 20
    """Seconds that it may take to start, or to answer."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.enabled and not (self.command and self.files):
            raise ValueError('give `command` and `files`, such as ["ty", "server"] and ["*.py"]')
        return self


class Hook(Section):
    command: str = Field(min_length=1)
    """A shell command."""
    cwd: str = "."
    timeout: PositiveFloat = 60
    format: Literal["agentls", "claude"] = "agentls"
    """With `claude`, its input, its output and its `tools` are those of a hook of Claude Code."""


class ToolHook(Hook):
    tools: list[str] = ["*"]
    """The tools that it runs for. `*` is a wildcard."""


class AgentHooks(Section):
    before_tool: list[ToolHook] = []
    after_tool: list[ToolHook] = []
    turn_end: list[Hook] = []


class Hooks(AgentHooks):
    session_start: list[Hook] = []
    prompt: list[Hook] = []
    notify: list[Hook] = []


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
    without_tools: list[str] = []
    permissions: Rules = Field(default_factory=Rules)
    hooks: AgentHooks = Field(default_factory=AgentHooks)
    steps: Count | None = None
    read_only: bool | None = None
    skills: list[str] | None = None


class Limits(Section):
    cost: PositiveFloat | None = None
    """Dollars per session, its children included."""
    parallel_tools: Count = 8
    parallel_requests: Count = 8
    """Model requests at once, for a session and its children."""
    fan_out: Count = 8
    depth: NonNegativeInt = 2
    children: NonNegativeInt = 64
    mcp_schemas: NonNegativeInt = 20_000
    """Characters of MCP tools' schemas in each request. With more, the model loads each when it needs it."""
    kernels: Count = 8
    """Kernels alive at once in the daemon. The longest idle one makes room."""


class WorktreeSettings(Section):
    setup: str | None = None
    """A shell command that runs at the top of each new worktree."""
    setup_timeout: PositiveFloat = 600
    mount: bool = True
    """Whether, on Linux, programs see a worktree at the project's own path."""


class Settings(Section):
    model: str | None = None
    agent: str = "build"
    mode: Mode = "ask"
    save: SavePolicy = "clean"
    commands_see_unsaved: bool = True
    other_agents: bool = True
    """Whether other agents' settings, agents and rules are read. Only the user's own file counts."""
    pass_env: list[str] = []
    idle_exit: PositiveFloat = 900
    """Seconds with no client and no work after which the daemon exits."""
    providers: dict[str, ProviderSettings] = {}
    permissions: Rules = Field(default_factory=Rules)
    agents: dict[str, AgentSettings] = {}
    limits: Limits = Field(default_factory=Limits)
    mcp: dict[str, McpServer] = {}
    language_servers: dict[str, LanguageServer] = {}
    hooks: Hooks = Field(default_factory=Hooks)
    worktree: WorktreeSettings = Field(default_factory=WorktreeSettings)

    def __hash__(self) -> int:
        """By identity, so that what follows from them can be cached: they are one object until a file changes."""
        return id(self)


def merge(under: Table, over: Table, joins: Joins = lambda keys, new: isinstance(new, dict), keys: Keys = ()) -> Table:
    """A value replaces the one below it, except for the tables and lists that `joins` picks."""
    merged = dict(under)
    for key, value in over.items():
        below, place = merged.get(key), (*keys, key)
        if isinstance(below, dict) and isinstance(value, dict) and joins(place, value):
            value = merge(below, value, joins, place)
        elif isinstance(below, list) and isinstance(value, list) and joins(place, value):
            texts = {item for item in below if isinstance(item, str)}  # there may be tens of thousands of rules
            value = below + [item for item in value if item not in (texts if isinstance(item, str) else below)]
        merged[key] = value
    return merged
