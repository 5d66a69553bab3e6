"""What a server offers, checked so that one bad tool costs only itself."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agentls.providers.schemas import subschemas
from agentls.text.listing import shortened
from agentls.tools.schemas import Schema
from agentls_protocol.errors import AgentlsError

MAX_RESOURCES = 5000
MAX_TOOLS = 10_000
_MAX_NAME = 1000
_MAX_DESCRIPTION = 4000
_PLAIN_ARGUMENT = re.compile(r"[a-zA-Z0-9_.-]{1,64}")


@dataclass(frozen=True, slots=True)
class Prompt:
    name: str
    description: str
    arguments: dict[str, bool]
    """In order, each with whether it is required."""

    @property
    def usage(self) -> str:
        return " ".join(name.upper() if required else f"[{name.upper()}]" for name, required in self.arguments.items())


@dataclass(frozen=True, slots=True)
class RemoteTool:
    name: str
    description: str
    arguments: Schema
    read_only: bool
    odd_argument: str | None
    """One whose name is more than letters, digits, `_`, `.` and `-`."""


@dataclass(frozen=True, slots=True)
class Resource:
    uri: str
    about: str
    is_template: bool


class Resources(NamedTuple):
    listed: list[Resource]
    has_more: bool


@dataclass(frozen=True, slots=True)
class Listing:
    guidance: str = ""
    has_resources: bool = False
    """They are listed only when they are wanted: a server may have a whole drive of them."""
    tools: list[RemoteTool] = field(default_factory=list)
    unusable: dict[str, str] = field(default_factory=dict)
    """Why, by the tool's name."""
    prompts: dict[str, Prompt] = field(default_factory=dict)
    cut: set[str] = field(default_factory=set)
    """The lists of which only the start was taken."""

    def add_tools(self, entries: list[Any]) -> list[dict[str, Any]]:
        """Returns the usable entries, with no field that we have not checked. Blocking."""
        usable, room = [], max(MAX_TOOLS - len(self.tools) - len(self.unusable), 0)
        if len(entries) > room:
            self.cut.add("tools")
        for entry in entries[:room]:
            fields = entry if isinstance(entry, dict) else {}
            try:
                tool = _remote_tool(fields)
            except (AgentlsError, ValueError, RecursionError) as error:
                self.unusable[str(fields.get("name"))[:200]] = str(error).rstrip(".")
            else:
                self.tools.append(tool)
                usable.append({"name": tool.name, "inputSchema": tool.arguments.schema})
        return usable


def _remote_tool(entry: dict[str, Any]) -> RemoteTool:
    name, annotations = entry.get("name"), entry.get("annotations")
    if not name or not isinstance(name, str):
        raise ValueError("it has no name")
    if len(name) > _MAX_NAME:
        raise ValueError(f"its name has over {_MAX_NAME:,} characters")
    schema = portable(entry.get("inputSchema") or {})
    return RemoteTool(
        name=name,
        description=shortened(str(entry.get("description") or entry.get("title") or name), _MAX_DESCRIPTION),
        arguments=Schema(schema),
        read_only=isinstance(annotations, dict) and annotations.get("readOnlyHint") is True,
        odd_argument=next((key for key in schema.get("properties", ()) if not _PLAIN_ARGUMENT.fullmatch(key)), None),
    )


def portable(schema: Any) -> dict[str, Any]:
    """Providers read every schema as the 2020-12 draft, whichever it names."""
    if not isinstance(schema, dict) or schema.setdefault("type", "object") != "object":
        raise ValueError("its arguments are not an object")
    schema.pop("$schema", None)
    for node in subschemas(schema):
        if isinstance(node.get("items"), list):  # a tuple, as older drafts wrote it
            node["prefixItems"] = node.pop("items")
        try:
            re.compile(node.get("pattern", ""))
        except (re.error, TypeError):  # JavaScript's patterns can do more than Python's; the server will judge
            del node["pattern"]
    return schema
