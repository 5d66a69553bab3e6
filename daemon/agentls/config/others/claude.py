"""Claude Code's `settings.json`: its permissions and its hooks."""

import re
from collections.abc import Container, Iterator
from functools import lru_cache
from typing import Any

from agentls.config.found import Found, unused_keys
from agentls.config.others.permissions import our_rules
from agentls.config.others.tool_names import CLAUDE_TOOLS
from agentls.config.settings import Table, ToolHook
from agentls.errors import explain
from agentls.text.regex import compile_untrusted

EVENTS = {
    "PreToolUse": "before_tool",
    "PostToolUse": "after_tool",
    "Stop": "turn_end",
    "UserPromptSubmit": "prompt",
    "SessionStart": "session_start",
}
_VERDICTS = ("deny", "ask", "allow")
_NOTIFY = "; a `notify` hook comes close"
_TIMEOUT = 600
_MAX_PATTERNS = 50_000
_HOOK_KEYS = {"type", "command", "timeout", "statusMessage", "description"}


def claude_settings(document: Table, file: str, found: list[Found]) -> Table:
    permissions, hooks = (_object(document, key, file, found) for key in ("permissions", "hooks"))
    table: Table = {}
    room = _MAX_PATTERNS
    for verdict in _VERDICTS:
        for rule in _listed(permissions.get(verdict)):
            item = Found(f"{verdict} rule", file, str(rule), minor=verdict == "allow")
            try:
                if room <= 0:
                    raise ValueError(f"the rules before it stand for {_MAX_PATTERNS:,} patterns already")
                if rules := our_rules(rule, verdict):
                    room -= len(rules)
                    table.setdefault("permissions", {}).setdefault(verdict, []).extend(rules)
            except ValueError as error:
                item = item._replace(left_out=str(error))
            found.append(item)
    if ours := claude_hooks(hooks, file, found):
        table["hooks"] = ours
    unread = [key for key in document if key not in ("$schema", "permissions", "hooks", "disableAllHooks")]
    unread += [f"permissions.{key}" for key in permissions if key not in _VERDICTS]
    found += unread_settings(file, unread)
    return table


def claude_hooks(hooks: Table, file: str, found: list[Found], events: Container[str] = EVENTS) -> Table:
    table: Table = {}
    for event, matcher, handler in _handlers(hooks):
        what = handler.get("command") or handler.get("type") if isinstance(handler, dict) else handler
        item = Found("hook", file, f"{event}: {what}")
        try:
            if event not in events:
                raise ValueError("there is no such event here" + _NOTIFY * (event == "Notification"))
            hook = _hook(event, matcher, handler)
            table.setdefault(EVENTS[event], []).append(hook)
        except ValueError as error:
            item = item._replace(left_out=explain(error))
        found.append(item)
    return table


def unread_settings(file: str, keys: list[str]) -> list[Found]:
    return [Found("setting", file, key, "it is that agent's own", minor="sandbox" not in key) for key in keys]


def matches(matcher: str, name: str) -> bool:
    """A list of names has to hold the name. Any other matcher is a regular expression."""
    if re.fullmatch(r"[\w|, -]+", matcher):
        return name in re.split(r"[|, ]+", matcher)
    return matcher == "*" or _compiled(matcher).search(name) is not None


@lru_cache(maxsize=256)
def _compiled(matcher: str) -> Any:
    """With RE2, as it is tried before any trust, and `re` could backtrack for ever."""
    try:
        return compile_untrusted(matcher)
    except ValueError:
        raise ValueError("its matcher is no regular expression, or it looks ahead or back") from None


def _object(document: Table, key: str, file: str, found: list[Found]) -> Table:
    if isinstance(value := document.get(key) or {}, dict):
        return value
    found.append(Found("setting", file, key, "it must be an object"))
    return {}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _handlers(hooks: Table) -> Iterator[tuple[str, Any, Any]]:
    for event, groups in hooks.items():
        for group in _listed(groups):
            if isinstance(group, dict) and "hooks" in group:
                yield from ((event, group.get("matcher") or "*", handler) for handler in _listed(group["hooks"]))
            else:
                yield event, None, group


def _hook(event: str, matcher: Any, handler: Any) -> Table:
    if not isinstance(handler, dict) or not isinstance(matcher, str):
        raise ValueError('it must look like {"matcher": "…", "hooks": [{"type": "command", "command": "…"}]}')
    if handler.get("type", "command") != "command":
        raise ValueError("only a hook of the type `command` can run here")
    if unknown := [key for key, value in handler.items() if key not in _HOOK_KEYS and value]:
        raise ValueError(unused_keys(unknown)[0])
    hook = {"command": handler.get("command"), "timeout": handler.get("timeout") or _TIMEOUT, "format": "claude"}
    if event == "SessionStart" and not matches(matcher, "startup"):
        raise ValueError("it runs only for a new session here")
    if event.endswith("ToolUse"):
        hook["tools"] = [matcher]
        if not any(matches(matcher, name) for name in CLAUDE_TOOLS) and "mcp" not in matcher:
            raise ValueError(f"there is no tool like {matcher[:100]!r} here")
    ToolHook.model_validate(hook)
    return hook
