"""The syntax of a permission rule."""

import os
import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path

from agentls.config.hosts import is_host
from agentls.config.settings import Rules
from agentls_protocol.errors import AgentlsError

ACTIONS = ("read", "edit", "shell", "look", "input", "fetch", "network", "publish", "mcp", "cell")
NAME = "<name>"
"""In a rule for commands, one word such as a branch's name."""
_OTHER_NAMES = {"bash": "shell", "write": "edit", "apply_patch": "edit", "webfetch": "fetch", "grep": "read"}
_WILDCARDS = re.compile(r"(?>\\[*?\\]|[^*?])*+[*?]+")
"""Matches up to the end of a pattern's first wildcards."""
_URI = re.compile(r"untitled:|[A-Za-z][A-Za-z0-9+.-]+:/")
_ABSOLUTE = re.compile(r"/|(~|\$HOME|\$\{HOME\})(/|$)")
_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", re.DOTALL)
_WRAPPER = re.compile(r"(?:timeout +\d\S*|nohup|time|nice|command(?! +-)|exec|env(?= +\w+=)) +(?=\w)")


@lru_cache(maxsize=50_000)
def check_rule(text: str) -> None:
    """Raises unless `text` is ACTION:PATTERN."""
    action, _, pattern = text.partition(":")
    name = action.partition("(")[0].strip().lower()
    if "\0" in text:
        fix = "It holds a NUL character."
    elif action == "look":
        if pattern.strip() == "*":
            return
        fix = f'The only rule of its kind is "look:*". For one command, write "shell:{pattern.strip() or "ls *"}".'
    elif action in ACTIONS and pattern.strip():
        if not ((action == "fetch" and "/" in pattern) or (action == "network" and not is_host(pattern))):
            return
        fix = _host_fix(action, pattern)
    elif meant := _OTHER_NAMES.get(name) or next(iter(get_close_matches(name, ACTIONS, 1, 0.7)), None):
        if "(" in action:
            pattern = text.partition("(")[2].removesuffix(")").replace(":*", " *").removeprefix("domain:")
        fix = f'Did you mean "{meant}:{pattern.strip() or "*"}"?'
    elif name.startswith("mcp__"):
        fix = f'Did you mean "mcp:{_mcp_name(text)}"?'
    else:
        fix = f'Write ACTION:PATTERN, as in "shell:git status*". The actions are {", ".join(ACTIONS)}.'
    raise AgentlsError("permission.invalid-rule", f'"{text[:200]}" is not a permission rule. {fix}')


def check_new_rule(text: str) -> None:
    """Also raises for an `allow` rule that can never match, while its author is still there to mend it."""
    check_rule(text)
    if problem := why_dead(text, "allow"):
        raise AgentlsError("permission.invalid-rule", problem)


def dead_rules(rules: Rules, verdicts: Iterable[str] = ("deny", "ask", "allow"), start: str = "") -> Iterator[str]:
    """What to tell the user about those that can never match."""
    for verdict in verdicts:
        dead = _dead(tuple(getattr(rules, verdict)), verdict)
        yield from (problem for rule, problem in dead if rule.startswith(start))


@lru_cache(maxsize=32)
def _dead(rules: tuple[str, ...], verdict: str) -> list[tuple[str, str]]:
    return [(rule, problem) for rule in rules if (problem := why_dead(rule, verdict))]


def meanings(rule: str) -> list[str]:
    """The patterns that a rule stands for: its own, and what one in another agent's style was meant to say."""
    action, _, pattern = rule.partition(":")
    found = [pattern.lstrip(" "), plain := pattern.strip()]
    if action in ("shell", "input"):
        found.append(plain := plain if re.search("['\"]", plain) else " ".join(plain.split()))
        found += [f"{plain[:-2].rstrip()} *"] if plain.endswith(":*") else []
    elif action == "fetch":
        found.append(plain.removeprefix("domain:"))
    elif action == "cell":
        found.append(plain.lower())
    elif action in ("read", "edit") and _ABSOLUTE.match(plain) and plain[0] != "/":
        found.append(f"~/{plain.partition('/')[2]}")
    return list(dict.fromkeys(found))


@lru_cache(maxsize=50_000)
def why_dead(rule: str, verdict: str) -> str | None:
    """For a well-formed rule that matches nothing that it could have been meant for: why, and the likely fix."""
    action, pattern = rule.partition(":")[0], meanings(rule)[-1]
    if len(pattern) > 1000:  # nobody typed that: it is a command that was saved whole
        problem = None
    elif action == "shell":
        problem = _why_no_command(pattern, verdict)
    elif action in ("read", "edit"):
        problem = _why_no_path(action, pattern)
    elif action == "fetch" and not is_host(pattern):
        problem = _host_fix(action, pattern)
    elif action == "publish" and not re.fullmatch(r"[0-9*?]{1,5}", pattern):
        problem = 'It names a port, as in "publish:3000".'
    elif action == "mcp" and (pattern.startswith("mcp__") or not re.fullmatch(r"[\w*?-]*[_*?][\w*?-]*", pattern)):
        problem = f'A tool is named SERVER_TOOL. Did you mean "mcp:{_mcp_name(pattern)}"?'
    else:
        problem = None
    return problem and f'The rule "{rule}" can never match. {problem}'


def _why_no_command(pattern: str, verdict: str) -> str | None:
    if re.fullmatch(r"""(['"])[^'"/]* [^'"]*\1""", pattern):
        return f'Did you mean "shell:{pattern[1:-1]}", without the quotes?'
    if pattern.startswith("^") or re.match(r"[\w -]*\(\w+\|", pattern):
        return "A pattern is no regular expression: it has only * and ?. Write a rule for each command."
    bare = re.sub(r"[$<>]\(.*\)|`.*`|\$\{.*\}", "", _QUOTED.sub("", pattern.replace(f" {NAME}", "")), flags=re.DOTALL)
    if braces := re.match(r"(?:[\w-]+ ){0,2}(\{([\w-]+),[\w,-]+\})", pattern) if verdict != "allow" else None:
        return f'Braces are plain text. Write a rule for each, as in "shell:{pattern.replace(braces[1], braces[2])}".'
    if re.match(r"(for|while|until|if|case) ", pattern):
        return "The commands in a loop or a condition are judged by themselves, so write a rule for each."
    in_a_word = bare.startswith("*") and not (verdict != "allow" and re.search(r"[ *](&&|[|;]|>+)[ *]", bare))
    if not re.search("['\"]", bare) and not bare.startswith("[") and not in_a_word:
        if found := re.search(r"&&|\|\|?|;", bare):
            return f"Each side of {found[0]} is judged by itself, so write a rule for each."
        if re.search("[<>]", bare):
            return "A redirection is judged as an edit or a read of its file, so leave it out."
    if verdict == "allow" and (wrapper := _WRAPPER.match(pattern)):
        return f'What {pattern.split()[0]} runs is judged by itself. Did you mean "shell:{pattern[wrapper.end() :]}"?'
    return None


def _why_no_path(action: str, pattern: str) -> str | None:
    if braces := re.search(r"\{([^{},/]*),[^{}]*\}", pattern):
        one = pattern.replace(braces[0], braces[1], 1)
        return f'Braces are plain text. Write a rule for each name, as in "{action}:{one}".'
    if re.fullmatch(r"""(['"]).*\1""", pattern):
        return f'Did you mean "{action}:{pattern[1:-1]}", without the quotes?'
    if re.search(r"\[(\w-\w)+\]|\.\[\w+\]$", pattern) or re.match(r"~\w+/|!|\^|\$\{?[A-Z_]+\}?/", pattern):
        return "A pattern has only *, ** and ?, and ~ for your home folder."
    if re.search(r"\w\\\w", pattern) and "/" not in pattern:
        return f'Did you mean "{action}:{pattern.replace(chr(92), "/")}"?'
    if re.search(r"[*?][^/]*/(?:.*/)?\.\.(?:/|$)", pattern):
        return "Paths are judged with `..` resolved, so it cannot follow a wildcard."
    return None


def _host_fix(action: str, pattern: str) -> str:
    host = pattern.strip().removeprefix("domain:").split("//")[-1].split("/")[0].rpartition("@")[2]
    host = f"*{host}" if host.startswith(".") else host
    return f'A {action} rule names one host, as in "{action}:{host if is_host(host) else "example.com:8080"}".'


def _mcp_name(text: str) -> str:
    name = re.sub(r"__|[^\w*?-]+", "_", text.removeprefix("mcp__"))
    return name if "_" in name else f"{name}_*"


def rebase(rule: str, old: Path, new: Path, *, restricts: bool = False) -> str:
    """A rule that was written for the folder `old`, as it has to be written for `new`, which is above or below it."""
    action, _, pattern = rule.partition(":")
    pattern = pattern.lstrip(" ")
    if old == new or action not in ("read", "edit") or _ABSOLUTE.match(pattern) or _URI.match(pattern):
        return rule
    moved = f"{escape(os.path.relpath(old, new))}/{anchored(pattern, restricts=restricts)}"
    if not (restricts or _WILDCARDS.match(pattern)):  # one file, which should have one name
        base = escape(str(new))
        moved = os.path.relpath(f"{base}/{moved}", base)
    return f"{action}:{'./' * moved.startswith('~/')}{moved}"


def anchored(pattern: str, *, restricts: bool) -> str:
    """A relative pattern, from its folder. A bare name counts at any depth if it restricts or is one like `*.md`."""
    name = pattern.rstrip("/")
    anywhere = restricts or ((wildcards := _WILDCARDS.match(name)) and wildcards.end() < len(name))
    return f"**/{name}" if anywhere and "/" not in name and name not in (".", "..") else name


def escape(text: str) -> str:
    """The pattern that matches only this text."""
    return re.sub(r"[*?]|\\(?=[*?\\]|$)", r"\\\g<0>", text)
