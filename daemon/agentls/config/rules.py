"""The syntax of a permission rule."""

from difflib import get_close_matches

from agentls_protocol.errors import AgentlsError

ACTIONS = ("read", "edit", "shell", "fetch", "mcp", "cell")
_OTHER_NAMES = {"bash": "shell", "write": "edit", "apply_patch": "edit", "webfetch": "fetch", "grep": "read"}


def check_rule(text: str) -> None:
    """Raises unless `text` is ACTION:PATTERN."""
    action, _, pattern = text.partition(":")
    if action in ACTIONS and pattern.strip():
        if action != "fetch" or "/" not in pattern:
            return
        host = pattern.split("//")[-1].split("/")[0].rpartition("@")[2]
        fix = f'A fetch rule names a host, as in "fetch:{host}".'
    elif meant := _action_meant(action.partition("(")[0].strip().lower()):
        if "(" in action:
            pattern = text.partition("(")[2].removesuffix(")").replace(":*", " *")
        fix = f'Did you mean "{meant}:{pattern.strip() or "*"}"?'
    else:
        fix = f'Write ACTION:PATTERN, as in "shell:git status*". The actions are {", ".join(ACTIONS)}.'
    raise AgentlsError("permission.invalid-rule", f'"{text}" is not a permission rule. {fix}')


def _action_meant(name: str) -> str | None:
    return _OTHER_NAMES.get(name) or next(iter(get_close_matches(name, ACTIONS, 1, 0.7)), None)
