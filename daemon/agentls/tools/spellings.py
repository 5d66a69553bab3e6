"""Other agents' spellings of our tools' arguments, which models know by heart. No schema shows them.

A call is stored and replayed as the model wrote it. Hooks, permissions, the display and the tool all get it respelled.
What cannot be respelled without loss stays as it is, for the tool to refuse or name.
"""

import json
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from agentls.workspace.search.globs import MAX_PATTERN
from agentls_protocol import _json

Given = dict[str, Any]

MAX_TIMEOUT = 3_600
"""Seconds, for a command in the foreground."""
_DAY = 86_400
_BLOCKING_WAIT = 30
"""Seconds, for a job, if only `block` asks to wait."""
_FILE = "file_path filepath absolute_path target_file notebook_path file filename"
_FOLDER = f"{_FILE} dir_path directory dir target_directory search_path folder cwd"
_LIMIT = "head_limit max_results max_matches total_max_matches"
_NAMES = {
    "read": {
        "path": _FOLDER,
        "offset": "start_line line_start line_offset start_line_one_indexed line",
        "limit": "n_lines num_lines max_lines",
        "end_line": "line_end end_line_one_indexed_inclusive",
        "view_range": "read_range line_range",
        "pages": "page",
    },
    "edit": {
        "path": _FILE,
        "old_string": "old_str old_text search",
        "new_string": "new_str new_text replace replacement",
        "replace_all": "allow_multiple",
    },
    "write": {"path": _FILE, "content": "contents file_text text"},
    "apply_patch": {"patch": "input patch_text"},
    "grep": {
        "pattern": "query regex -e",
        "path": _FOLDER,
        "glob": "include include_pattern glob_pattern file_pattern -g --glob",
        "exclude": "exclude_pattern",
        "type": "file_type -t --type",
        "context": "-C C --context context_lines",
        "before": "-B B before_context",
        "after": "-A A after_context",
        "mode": "output_mode",
        "limit": _LIMIT,
        "ignore_case": "-i i --ignore-case case_insensitive",
        "literal": "-F --fixed-strings fixed_strings",
        "word": "-w --word-regexp",
        "-l": "files_only names_only files_with_matches",
        "-c": "count",
        "-n": "n line_numbers",
        "multiline": "-U --multiline",
    },
    "glob": {"pattern": "glob glob_pattern file_pattern query", "path": _FOLDER, "limit": _LIMIT},
    "shell": {
        "command": "cmd script",
        "workdir": "cwd dir directory dir_path working_directory working_dir work_dir",
        "timeout": "timeout_seconds",
        "terminal": "tty pty",
        "unsandboxed": "dangerously_disable_sandbox with_escalated_permissions",
    },
    "job": {
        "id": "job_id shell_id bash_id task_id session_id",
        "wait": "timeout",
        "wait_ms": "timeout_ms yield_time_ms",
    },
    "diagnostics": {"path": _FOLDER},
    "navigate": {"path": _FILE, "action": "operation", "symbol": "symbol_name name query"},
    "question": {"question": "text prompt", "options": "choices"},
    "todo": {"todos": "plan items tasks"},
    "fetch": {"url": "uri"},
    "delegate": {"tasks": "task prompt", "agent": "subagent_type agent_type"},
    "skill": {"name": "skill"},
    "mcp_schemas": {"names": "name tool tools"},
    "cell": {"code": "source"},
}
_STATUSES = {
    **dict.fromkeys(("in_progress", "in progress", "inprogress", "active", "doing"), "in-progress"),
    **dict.fromkeys(("completed", "complete", "finished"), "done"),
    **dict.fromkeys(("todo", "not_started", "not-started"), "pending"),
}
_ACTIONS = {
    "goToDefinition": "definition",
    "findReferences": "references",
    "documentSymbol": "symbols",
    "workspaceSymbol": "symbols",
}
_TYPES = {
    **dict.fromkeys(("py", "python"), "py,pyi"),
    **dict.fromkeys(("js", "javascript"), "js,jsx,mjs,cjs,vue"),
    **dict.fromkeys(("ts", "typescript"), "ts,tsx,mts,cts"),
    **dict.fromkeys(("md", "markdown"), "md,markdown,mdx"),
    **dict.fromkeys(("sh", "bash"), "sh,bash,zsh"),
    **dict.fromkeys(("yaml", "yml"), "yaml,yml"),
    "c": "c,h",
    "cpp": "cpp,cc,cxx,hpp,hh,hxx,h",
    "csharp": "cs",
    "css": "css,scss",
    "elixir": "ex,exs",
    "haskell": "hs",
    "html": "html,htm",
    "jupyter": "ipynb",
    "kotlin": "kt,kts",
    "perl": "pl,pm",
    "protobuf": "proto",
    "ruby": "rb",
    "rust": "rs",
}
"""ripgrep's names for kinds of files, where they are more than the extension."""


def respell(tool: str, given: Given) -> Given:
    """The call as it will run. Any other tool's is returned as it is."""
    if tool not in _NAMES:
        return given
    call = _renamed(given, _ALIASES[tool])
    if reshape := _RESHAPERS.get(tool):
        reshape(call)
    return call


def repeated(tool: str, text: str, given: Given) -> Given:
    """The keys that a call's JSON gives twice and differently, as unknown arguments. Parsing keeps only the last."""
    found: Given = {}

    def check(pairs: list[tuple[str, Any]]) -> Given:
        last = dict(pairs)
        found.update((f"a second {key}", True) for key, value in pairs if value != last[key])
        return last

    if tool in _NAMES and text.count(":") > len(given):  # each key has its colon
        with suppress(ValueError):  # our own parser has taken it
            json.loads(text, object_pairs_hook=check)
    return found


def literally(text: str) -> str:
    """As a regular expression. `re.escape` escapes more than older ripgreps allow."""
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)


def _inverted(names: dict[str, str]) -> dict[str, str]:
    return {alias: name for name, aliases in names.items() for alias in (name, *aliases.split())}


def _renamed(given: Given, aliases: dict[str, str]) -> Given:
    """Of two spellings that disagree, ours counts and the other stays. A null is no argument."""
    call = {key: value for key, value in given.items() if value is not None}
    for key in list(call):
        snake = key if key.startswith("-") or key.islower() else re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower()
        if name := aliases.get(key) or aliases.get(snake) or (snake in _IN_TWO_WORDS and snake):
            _move(call, key, name, call[key])
    return call


def _move(call: Given, key: str, name: str, value: Any) -> None:
    if key == name:
        call[name] = value
    elif call.setdefault(name, value) == value:
        del call[key]


def _flag(call: Given, key: str) -> bool | None:
    """Takes it out of the call, if it is true or false."""
    value = {"true": True, "false": False}.get(str(call.get(key)).lower())
    if value is not None:
        del call[key]
    return value


def _drop(call: Given, usual: Given) -> None:
    """Takes out the arguments that ask for what happens anyway."""
    for key, value in usual.items():
        if call.get(key) == value:
            del call[key]


def _number(value: Any) -> float | None:
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,12}(\.[0-9]+)?", value):
        return float(value)
    return value if type(value) in (int, float) and abs(value) < 1e12 else None


def _list(call: Given, key: str) -> list[Any] | None:
    """Some models send a list as its JSON text."""
    if isinstance(value := call.get(key), str) and value.lstrip().startswith("["):
        with suppress(ValueError):
            call[key] = value = _json.loads(value)
    return value if isinstance(value, list) else None


def _lift(call: Given, key: str, tool: str) -> None:
    """Puts the only item of a list of calls in the place of the list."""
    items = _list(call, key)
    if items and len(items) == 1 and isinstance(items[0], dict):
        inner = _renamed(items[0], _ALIASES[tool])
        if all(call.get(name, value) == value for name, value in inner.items()):
            del call[key]
            call |= inner


def _seconds(call: Given, key: str, name: str) -> None:
    if (milliseconds := _number(call.get(key))) is not None:
        _move(call, key, name, milliseconds / 1000)


def _is_milliseconds(value: Any, most: float) -> bool:
    """7200 is two hours, and 5000 is five seconds."""
    number = _number(value) or 0
    return number > most and (number % 500 == 0 or number % 60 != 0)


def _read(call: Given) -> None:
    _drop(call, {"command": "view"})
    span = _list(call, "view_range")
    if span and len(span) == 2 and not call.keys() & {"offset", "end_line"}:
        call["offset"], call["end_line"] = call.pop("view_range")
    first, last = _number(call.get("offset", 1)), _number(call.get("end_line"))
    if last == -1:
        del call["end_line"]
    elif first is not None and last is not None and 0 <= first <= last:
        _move(call, "end_line", "limit", int(last - max(first, 1) + 1))
    if type(call.get("pages")) is int:
        call["pages"] = str(call["pages"])


def _edit(call: Given) -> None:
    _lift(call, "edits", "edit")
    _drop(call, {"command": "str_replace"})


def _grep(call: Given) -> None:
    if isinstance(pattern := call.get("pattern"), str) and pattern:
        if _flag(call, "literal") or _flag(call, "is_regexp") is False:
            pattern = literally(pattern)
        flags = re.match(r"(\(\?[a-z]+\))*", pattern)
        if _flag(call, "word") and flags:
            pattern = rf"{flags[0]}\b(?:{pattern[flags.end() :]})\b"
        if True in (_flag(call, "ignore_case"), _flag(call, "case_sensitive") is False):
            pattern = f"(?i){pattern}"
        call["pattern"] = "(?s)" * bool(_flag(call, "multiline")) + pattern
    if isinstance(mode := call.get("mode"), str):
        call["mode"] = {"content": "lines", "files_with_matches": "files"}.get(mode, mode)
    for key, mode in (("-l", "files"), ("-c", "count")):
        if call.get(key) is True:
            _move(call, key, "mode", mode)
    _drop(call, {"-l": False, "-c": False, "-n": True, "-r": True, "limit": 0})
    _globs(call)


def _globs(call: Given) -> None:
    if isinstance(path := call.get("path"), str) and "*" in path and "glob" not in call:
        folder = "".join(re.split(r"[*?{]", path)[0].rpartition("/")[:2])
        call["path"], call["glob"] = folder or ".", "/" * bool(folder) + path.removeprefix(folder)
    if (given := _several(call.get("glob", []))) is None or "more_globs" in call:
        return
    call.pop("glob", None)
    globs = [_either([each for each in given if each[0] != "!"]), *(each for each in given if each[0] == "!")]
    if isinstance(kind := call.get("type"), str) and kind.isalnum():
        globs.append(f"*.{{{_TYPES[kind]}}}" if call.pop("type") in _TYPES else f"*.{kind}")
    if (excluded := _several(call.get("exclude"))) is not None:
        globs += (f"!{each.removeprefix('!')}" for each in excluded)
        del call["exclude"]
    if globs := list(filter(None, globs)):
        call |= {"glob": globs[0], **({"more_globs": globs[1:]} if globs[1:] else {})}


def _several(globs: Any) -> list[str] | None:
    """A list, or one text such as `*.js,*.ts`. A comma or a space may also be part of a name."""
    if isinstance(globs, str):
        parts = re.findall(r"(?:\{[^{}]*\}|[^\s,])+", globs[:MAX_PATTERN])
        is_list = all("*" in each and re.search(r"(\.\w+|\.\{[\w,]+\}|/\*\*)$", each[-200:]) for each in parts)
        globs = parts if is_list and len(globs) <= MAX_PATTERN else [globs]
    is_plain = isinstance(globs, list) and all(isinstance(each, str) for each in globs)
    return list(filter(None, globs)) if is_plain else None


def _either(globs: list[str]) -> str:
    if any("/" in each for each in globs) and globs[1:]:  # one slash would tie them all to the top folder
        globs = [each.removeprefix("./") if "/" in each else f"**/{each}" for each in globs]
    return f"{{{','.join(globs)}}}" if globs[1:] else "".join(globs)


def _glob(call: Given) -> None:
    if (globs := _several(call.get("pattern"))) and all(each[0] != "!" for each in globs):
        call["pattern"] = _either(globs)


def _shell(call: Given) -> None:
    match call.get("command"):
        case ["bash" | "/bin/bash" | "sh" | "/bin/sh", "-c" | "-lc", str(script)]:
            call["command"] = script
        case [*words] if all(isinstance(word, str) for word in words):
            call["command"] = shlex.join(words)
    if isinstance(command := call.get("command"), str) and command and isinstance(call.get("workdir"), str):
        call["command"] = _in_folder(call.pop("workdir"), command)
    is_our_job = call.get("background") or call.get("terminal")  # which may well be given hours
    if _is_milliseconds(call.get("timeout"), _DAY if is_our_job else MAX_TIMEOUT):
        _seconds(call, "timeout", "timeout")
    for key in call.keys() & {"run_in_background", "is_background"}:
        _move(call, key, "background", call[key])
    _seconds(call, "timeout_ms", "timeout")
    _drop(call, {"login": False, "shell": "/bin/bash" if call.get("shell") == "/bin/bash" else "bash"})
    if call.get("sandbox_permissions") in ("require_escalated", "use_default"):
        _move(call, "sandbox_permissions", "unsandboxed", call["sandbox_permissions"] == "require_escalated")


def _in_folder(folder: str, command: str) -> str:
    """As one script, so that whatever judges or shows the command knows where it runs. None of it runs elsewhere."""
    if folder in ("", ".", "./"):
        return command
    if folder == "~" or folder.startswith("~/"):
        target = "~/" + (shlex.quote(folder[2:]) if folder[2:] else "")
    else:
        target = shlex.quote(f"./{folder}" if folder.startswith("-") else folder)
    is_one_list = not re.search(r"[;\n#]|\|\||(?<![&>])&(?![&>])", command)
    return f"cd {target} && {command}" if is_one_list else f"cd {target} && {{ {command}\n}}"


def _job(call: Given) -> None:
    if call.get("action") in ("kill", "cancel", "terminate"):
        call["action"] = "stop"
    if call.get("action") == "list" and "id" not in call:
        del call["action"]
    if call.get("chars") == "":
        del call["chars"]
    elif "chars" in call and not call.keys() & {"input", "enter"}:
        call["input"], call["enter"] = call.pop("chars"), False
    if _is_milliseconds(call.get("wait"), MAX_TIMEOUT):
        _seconds(call, "wait", "wait")
    _seconds(call, "wait_ms", "wait")
    if (blocks := _flag(call, "block")) is not None:
        call["wait"] = call.get("wait", _BLOCKING_WAIT) if blocks else 0


def _cell(call: Given) -> None:
    if _is_milliseconds(call.get("timeout"), _DAY):
        _seconds(call, "timeout", "timeout")
    _seconds(call, "timeout_ms", "timeout")


def _navigate(call: Given) -> None:
    if isinstance(action := call.get("action"), str):
        call["action"] = _ACTIONS.get(action, action)


def _question(call: Given) -> None:
    _lift(call, "questions", "question")

    def plain(option: Any) -> Any:
        if isinstance(option, dict) and "label" in option and option.keys() <= {"label", "description"}:
            return ": ".join(str(text) for text in (option["label"], option.get("description")) if text)
        return option

    if options := _list(call, "options"):
        call["options"] = list(map(plain, options))


def _todo(call: Given) -> None:
    def respelled(item: Any) -> Any:
        if not isinstance(item, dict):
            return {"text": item} if isinstance(item, str) else item
        item = _renamed(item, _TODO_ALIASES)
        if "text" not in item and "description" in item:
            item["text"] = item.pop("description")
        if isinstance(status := item.get("status"), str):
            item["status"] = _STATUSES.get(status.lower(), status.lower())
        if item.get("status") in ("cancelled", "canceled", "skipped") and isinstance(item.get("text"), str):
            item |= {"text": f"{item['text']} ({item['status']})", "status": "done"}
        return item

    if todos := _list(call, "todos"):
        call["todos"] = list(map(respelled, todos))


def _delegate(call: Given) -> None:
    if call.get("isolation") == "worktree":
        call["worktree"] = bool(call.pop("isolation"))
    if _list(call, "tasks") is None and isinstance(call.get("tasks"), str):
        call["tasks"] = [call["tasks"]]
    if call.get("agent") == "general-purpose":
        del call["agent"]
    elif call.get("agent") in ("Explore", "Plan"):
        call["agent"] = call["agent"].lower()
    for key in ("run_in_background", "background"):
        if isinstance(call.get(key), bool):
            _move(call, key, "wait", not call[key])


def _mcp_schemas(call: Given) -> None:
    if _list(call, "names") is None and isinstance(call.get("names"), str):
        call["names"] = call["names"].replace(",", " ").split()


_ALIASES = {tool: _inverted(names) for tool, names in _NAMES.items()}
_TODO_ALIASES = _inverted({"text": "content step title task"})
_IN_TWO_WORDS = {"new_name", "output_schema", "timeout_ms", "case_sensitive", "is_regexp", "run_in_background"}
"""Names that are in no table above, and also come in camel case."""
_RESHAPERS: dict[str, Callable[[Given], None]] = {
    "read": _read,
    "edit": _edit,
    "write": lambda call: _drop(call, {"command": "create", "append": False}),
    "grep": _grep,
    "glob": _glob,
    "shell": _shell,
    "job": _job,
    "navigate": _navigate,
    "question": _question,
    "todo": _todo,
    "delegate": _delegate,
    "mcp_schemas": _mcp_schemas,
    "cell": _cell,
}
