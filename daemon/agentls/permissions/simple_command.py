"""What a single command is made of, which others it runs in turn, and the rule that would cover it."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from agentls.config.rules import escape


@dataclass(frozen=True, slots=True)
class Word:
    source: str
    value: str | None
    """What the program receives, or None if that is only known once the shell has expanded it."""
    glob: str | None = None
    """The files that it stands for, if wildcards and `$HOME` are all that it expands."""
    is_quoted: bool = False
    """It stays one word, whatever it expands to."""
    is_pipe: bool = False
    """It is `<(…)`."""
    is_input: bool = False
    """It stands for the names that `xargs` or `find` give."""

    def __str__(self) -> str:
        if self.value is None:
            return self.source
        return self.value if re.fullmatch(r"[\w@%+=:,./^~!\[\]-]+|\{\}", self.value) else shlex.quote(self.value)


FROM_INPUT = Word("…", None, is_input=True)
"""Stands for the arguments that xargs adds."""


@dataclass(frozen=True, slots=True)
class Command:
    words: Sequence[Word]
    assignments: Sequence[Word] = ()
    transparent: bool = False
    """It only runs other commands, which are judged for themselves, so it needs no rule of its own."""
    redirected: bool = False
    """Its output goes to a file."""
    piped: bool = False
    """Its input is certain to be a pipe."""
    bound: frozenset[str] = frozenset()
    """The variables that the script is certain to have set by now."""
    quotes: bool = False
    """It is the `cat` of `$(cat <<END …)`, which only turns a here-document into a word."""
    feeder: "Command | None" = None
    """The command whose output, without its errors, is certain to be its input."""
    runner: "Command | None" = None
    """The `xargs` or `find` that runs it."""

    @property
    def program(self) -> str:
        return os.path.basename(self.words[0].value or "") if self.words else ""

    def __str__(self) -> str:
        return " ".join([*(word.source for word in self.assignments), *map(str, self.words)])

    def spellings(self) -> set[str]:
        """What an allow rule may match."""
        texts = {str(self), " ".join(word.source for word in (*self.assignments, *self.words))}
        return texts | {text.replace("gh api ", "gh api GET ", 1) for text in texts} if self._only_gets() else texts

    def disguises(self) -> set[str]:
        """What a deny or ask rule matches as well: the command without variables, folder, quotes or `..`."""
        words = self._bare_words()
        unquoted = " ".join(word.source if word.value is None else word.value for word in words)
        direct = " ".join(os.path.normpath(text) if "./" in text else text for text in unquoted.split(" "))
        return {*self.spellings(), str(Command(self.words)), str(Command(words)), unquoted, direct}

    def known_start(self) -> str | None:
        """The text before the first word that the shell has yet to expand. None if there is no such word."""
        values = [word.value for word in self._bare_words()]
        return "".join(f"{value} " for value in values[: values.index(None)]) if None in values else None

    def pattern(self) -> str:
        """Covers just this command or, for one that looks, builds or tests, the same with other arguments."""
        for length in (3, 2, 1):
            start = str(Command(self.words[:length]))
            if start in _ROUTINE and not self.assignments:
                return f"{start} *"
        return escape(str(self)).replace(f" {FROM_INPUT}", " *")

    def _only_gets(self) -> bool:
        """Whether it is a `gh api` that only reads. A rule says so with GET, which is no argument that gh takes."""
        if self.assignments or [word.value for word in self.words[:2]] != ["gh", "api"]:
            return False
        return all(word.value is not None and not _API_WRITES.match(word.value) for word in self.words)

    def _bare_words(self) -> list[Word]:
        if not self.program:
            return list(self.words)
        rest = list(self.words[1:])
        while self.program == "git" and rest and (rest[0].value or "").startswith("-"):
            del rest[: 2 if rest[0].value in ("-C", "-c", "--git-dir", "--work-tree") else 1]
        return [Word(self.program, self.program), *rest]


_API_WRITES = re.compile(r"-[a-zA-Z]*[XfF]|--(method|field|raw-field|input|hostname)")
_ROUTINE = {
    *("ls", "pwd", "wc", "head", "tail", "cat", "which", "pytest", "mypy", "tsc", "ruff check", "uv run pytest"),
    *("python -m pytest", "python3 -m pytest", "python -m unittest", "python3 -m unittest"),
    *(f"git {verb}" for verb in ("status", "diff", "log", "show", "blame")),
    *(f"cargo {verb}" for verb in ("build", "check", "test", "clippy")),
    *(f"go {verb}" for verb in ("build", "test", "vet")),
    *(f"{runner} test" for runner in ("npm", "pnpm", "yarn", "bun")),
}


def is_local(variable: str) -> bool:
    """Whether a name is one for a script's own use. Programs read those in capitals, and a few more."""
    return re.fullmatch(r"(?!npm_)[a-z_][a-z0-9_]*(?<!_proxy)", variable) is not None and variable != "_"


class UnclearError(Exception):
    """Names what cannot be understood."""


@dataclass(frozen=True, slots=True)
class _Wrapper:
    flags: str = ""
    """A regular expression for the options that stand alone."""
    valued: str = ""
    """Likewise, for those that take a value."""
    operands: int = 0
    transparent: bool = True


_WRAPPERS = {
    "builtin": _Wrapper(),
    "command": _Wrapper("-p"),
    "exec": _Wrapper("-[cl]", "-a"),
    "nohup": _Wrapper(),
    "time": _Wrapper("-[pv]", "-f"),
    "nice": _Wrapper(r"-\d+", "-n|--adjustment"),
    "stdbuf": _Wrapper("", "-[ioe]"),
    "timeout": _Wrapper("-v|--foreground|--preserve-status", "-[ks]|--kill-after|--signal", operands=1),
    "env": _Wrapper("-i?|--ignore-environment", "-u|--unset"),
    "setsid": _Wrapper("-[cfw]+", transparent=False),
    "ionice": _Wrapper("-t", "-[cn]", transparent=False),
    "busybox": _Wrapper(transparent=False),
    "sudo": _Wrapper("-[EHnSk]+", "-[ug]|--user|--group", transparent=False),
    "doas": _Wrapper("-n", "-u", transparent=False),
    "xargs": _Wrapper("-[0rtx]+|--null|--no-run-if-empty", "-[dEILnPs]|--max-args|--max-procs", transparent=False),
}
SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "fish"}
_KEYWORDS = {"coproc", "select", "function", "if", "then", "else", "do", "while", "until", "for", "case", "!", "{", "}"}
_EVALUATING = {"let", "alias", "enable", "hash", "mapfile", "readarray", "compgen", "fc", "watch", "parallel"}
_NAMING = {"test", "[", "[[", "printf", "read", "declare", "typeset", "local", "export", "readonly", "unset", "wait"}
"""Builtins that take a variable's name, and run the commands in a subscript such as `a[$(…)]`."""


@dataclass(slots=True)
class Inside:
    """What a command does beyond running its own program."""

    commands: list[Command] = field(default_factory=list)
    script: str | None = None
    writes: list[Word] = field(default_factory=list)
    transparent: bool = False
    elsewhere: bool = False
    """The commands run in folders that cannot be told."""


def look_inside(command: Command) -> Inside:
    """Raises UnclearError if the command may run something that cannot be told from its text."""
    if not command.words:
        return Inside()
    name, arguments = command.program, command.words[1:]
    if not name or name in _KEYWORDS or name in _EVALUATING:
        raise UnclearError(f"what `{command.words[0].source}` runs")
    if name in _NAMING:
        _check_names(name, arguments)
    inside = Inside()
    if name in _WRAPPERS and not (name == "command" and arguments and arguments[0].value in ("-v", "-V")):
        inside = _unwrap(command, _WRAPPERS[name])
    elif name in SHELLS or name in ("eval", "trap"):
        inside = _script_of(name, arguments)
        inside.transparent &= not command.assignments
    elif name == "find":
        inside = _find_actions(command)
    elif name == "git":
        inside.writes = list(_values_of("--output", arguments))
    elif name == "tee":
        inside.writes = [word for word in arguments if not (word.value or "").startswith("-")]
    inside.transparent &= command.words[0].value == name  # ./env is not env
    return inside


def _check_names(name: str, arguments: Sequence[Word]) -> None:
    values = [word.value for word in arguments]
    if name == "printf":
        risky = bool(values) and (values[0] is None or values[0].startswith("-v"))
    elif name in ("test", "[", "[["):
        arithmetic = name == "[[" and not {"-eq", "-ne", "-lt", "-le", "-gt", "-ge"}.isdisjoint(values)
        risky = arithmetic or "-v" in values
    else:
        risky = not all(re.match(r"[A-Za-z_]\w*(=|$)|-[rxsf]+$|\d+$|\$!$", word.source) for word in arguments)
    if risky:
        raise UnclearError(f"the variables that `{name}` evaluates")


def _unwrap(command: Command, wrapper: _Wrapper) -> Inside:
    name, rest = command.program, list(command.words[1:])
    assignments, placeholder = list(command.assignments), None

    def take() -> str:
        if not rest or (value := rest.pop(0).value) is None:
            raise UnclearError(f"the options of `{name}`")
        return value

    while rest and (rest[0].value or "").startswith("-"):
        if (option := take()) == "--":
            break
        if re.fullmatch(wrapper.flags, option):
            continue
        if not wrapper.valued or not (valued := re.fullmatch(f"({wrapper.valued})(.*)", option)):
            raise UnclearError(f"the option {option} of `{name}`")
        value = valued[2] or take()
        placeholder = value if valued[1] == "-I" else placeholder
    for _ in range(wrapper.operands):
        take()
    while name in ("env", "sudo", "time") and rest and "=" in (rest[0].value or ""):
        if not re.match(r"[A-Za-z_]\w*=", rest[0].source):
            raise UnclearError(f"the variables that `{name}` sets")
        assignments.append(rest.pop(0))
    if not rest:
        return Inside()
    if name == "xargs":
        rest = _filled_in(rest, placeholder) if placeholder else [*rest, FROM_INPUT]
    return Inside(
        [Command(rest, assignments, runner=command if name == "xargs" else None)], transparent=wrapper.transparent
    )


def _script_of(name: str, arguments: Sequence[Word]) -> Inside:
    values = [word.value for word in arguments]
    first = next((value for value in values if not re.fullmatch("-[enuvx]+", value or "")), None)
    if name == "eval":
        texts = values
    elif name == "trap":
        texts = [value for value in values if value not in ("-", "--")][:1]
    elif len(values) > 1 and re.fullmatch(r"-[eluxc]*c[eluxc]*", values[0] or "") and (values[1] or " ")[0] not in "-+":
        texts = values[1:2]
    elif first and (first == "--version" or not first.startswith(("-", "+", "/dev/", "/proc/"))):
        return Inside()  # a script in a file is a program like any other
    else:
        texts = [None]
    script = " ".join(text or "" for text in texts)
    # Another shell reads these differently from the grammar that we have.
    if None in texts or (name in ("sh", "dash") and re.search(r"\[\[|(?<!\$)\(\(|\$'|&>", script)):
        raise UnclearError(f"the script that `{name}` runs")
    return Inside(script=script, transparent=name in ("sh", "bash", "dash", "eval"))


def _find_actions(command: Command) -> Inside:
    inside = Inside()
    words = iter(command.words[1:])
    for word in words:
        if word.value is None:
            raise UnclearError(f"what {word.source} makes `find` do")
        if word.value in ("-exec", "-execdir", "-ok", "-okdir"):
            inside.elsewhere |= word.value.endswith("dir")
            action: list[Word] = []
            for one in words:
                if one.value is None:
                    raise UnclearError(f"what {one.source} makes `find` do")
                if one.value == ";" or (one.value == "+" and action and action[-1].value == "{}"):
                    break
                action.append(one)
            inside.commands.append(Command(_filled_in(action, "{}"), runner=command))
        elif word.value == "-delete":
            inside.commands.append(Command([Word("rm", "rm"), Word("{}", None)]))
        elif word.value in ("-fprint", "-fprint0", "-fprintf", "-fls"):
            inside.writes.append(next(words, FROM_INPUT))
    return inside


def _filled_in(words: Sequence[Word], placeholder: str) -> list[Word]:
    return [
        Word(word.source, None, is_input=word.value == placeholder) if placeholder in (word.value or "") else word
        for word in words
    ]


def _values_of(option: str, arguments: Sequence[Word]) -> Iterator[Word]:
    for word, following in zip(arguments, [*arguments[1:], FROM_INPUT], strict=False):
        if word.value == option:
            yield following
        elif (word.value or word.source).startswith(f"{option}="):
            yield Word(word.source, word.value and word.value.partition("=")[2])
