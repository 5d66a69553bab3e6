"""What each program that can look does see, given its arguments."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from agentls.permissions.looking import languages
from agentls.permissions.looking.git import git
from agentls.permissions.looking.options import Arguments, Options, certain, expanded
from agentls.permissions.looking.sight import MAX_FILES, NotLookingError, OtherProgramError, Seen, Viewpoint
from agentls.permissions.simple_command import Command, Word, is_local
from agentls.process.relocation import real_path, seen_from

Looker = Callable[[Sequence[str], Viewpoint], Iterator[Seen]]

_IGNORE_FILES = (".gitignore", ".ignore", ".rgignore")

_HARMLESS_VARIABLES = re.compile(r"(LC_ALL|LC_COLLATE|LANG)=(C|POSIX|\w+\.UTF-8)|NO_COLOR=1|(GIT_)?PAGER=(cat)?|TZ=UTC")
_OWN_CAPITALS = re.compile(
    r"(?!(BASH|COMP|LC|READLINE|POSIXLY|CHILD|PROMPT|GIT|GH|NO|UV|XDG|PIP|AWS|SYSTEMD|JJ)_|.*_PROXY)[A-Z]+(_[A-Z0-9]+)+"
    r"|FILES?|DIR|SHA|BRANCH|BASE|COMMIT|COUNT|NAME|PR|REPO|ID"
)
"""Those of bash's own variables that have an underscore are few. The rest here are set for commands later on."""
_OWN_TEXT = re.compile(r"[\w=:/.-]*\$([?#$]|HOME|PWD|PATH|USER|SHELL)")
_FILE_TESTS = re.compile("-[efdrwxsLh]")
_COMPARISONS = re.compile(r"==?|!=|-(eq|ne|lt|le|gt|ge)")


def look(command: Command, view: Viewpoint) -> Iterator[Seen]:
    """What the command shows. Raises NotLookingError, also part of the way through, if it may do more than that."""
    name, words = command.program, command.words[1:]
    check_listed(command)
    for word in command.assignments:
        own = sets_variables(command) and (word.source.startswith("IFS=") if name else is_own(word.source, view.env))
        if not (own or _HARMLESS_VARIABLES.fullmatch(word.source)):
            raise NotLookingError(f"{word.source.partition('=')[0]} can change what a program does")
    if not command.words:
        return
    check_program(command, view)
    if name in _BUILTINS:
        yield from _BUILTINS[name](words, view)
    else:
        yield from _PROGRAMS[name](expanded(words, view), view)


def check_listed(command: Command) -> None:
    if command.words and command.program not in _PROGRAMS and command.program not in _BUILTINS:
        raise OtherProgramError("it is not among the programs that only look")


def sets_variables(command: Command) -> bool:
    return not command.words or command.program == "read"


def check_program(command: Command, view: Viewpoint) -> None:
    """A PATH often starts with a folder of the project, where anything can have the name `ls`."""
    name = command.program
    if command.words[0].value != name:
        if command.words[0].value not in (f"/bin/{name}", f"/usr/bin/{name}"):
            raise NotLookingError("it may not be the system's program")
        return
    for folder in view.env.get("PATH", "/usr/bin").split(":"):
        if os.access(view.on_disk(program := view.path(os.path.join(folder, name))), os.X_OK):
            places = (os.path.normpath(program), real_path(program))
            if any(place.startswith(f"{each}/") for place in places for each in view.folders):
                raise NotLookingError(f"the PATH leads to the workspace's own {name}")
            return


def is_own(assignment: str, env: Mapping[str, str]) -> bool:
    """Whether a variable means nothing to the shell, and reaches no program."""
    name = re.split(r"\+?=", assignment)[0]
    return (is_local(name) or _OWN_CAPITALS.fullmatch(name) is not None) and name not in env


# Commands whose words need not be known


def _says(words: Sequence[Word], view: Viewpoint) -> Iterator[Seen]:
    for word in words:
        if word.value is None and not (word.is_quoted or _OWN_TEXT.fullmatch(word.source)):  # it may match files
            yield from view.files(*expanded([word], view), content=False)


def _printf(words: Sequence[Word], view: Viewpoint) -> Iterator[Seen]:
    form = (words[0].value if words else None) or "-"
    if form.startswith("-") or not re.fullmatch(r"(?>[^%]|%[-+ #0-9.]*+[%sdiufxXoqbc])*+", form):
        raise NotLookingError("its format may set a variable")
    return _says(words, view)


def _test(words: Sequence[Word], view: Viewpoint) -> Iterator[Seen]:
    """Only in the forms in which an expanded word cannot be an operator: `-v` runs the commands in a subscript."""
    words = words[:-1] if words and words[-1].value in ("]", "]]") else words
    words = words[1:] if len(words) == 3 and words[0].value == "!" else words
    values = [word.value or "" for word in words]
    if not any(word.value is None and not (word.is_quoted or word.source == "$?") for word in words):
        if len(words) == 2 and _FILE_TESTS.fullmatch(values[0]):
            return view.files(*expanded(words[1:], view), content=False)
        if (len(words) == 2 and values[0] in ("-n", "-z")) or (len(words) == 3 and _COMPARISONS.fullmatch(values[1])):
            return iter(())
    raise NotLookingError("it is more than one plain test")


def _read(words: Sequence[Word], view: Viewpoint) -> Iterator[Seen]:
    if not all(word.value == "-r" or is_own(word.source, view.env) for word in words):
        raise NotLookingError("it sets a variable that programs may read")
    return iter(())


_BUILTINS: dict[str, Callable[[Sequence[Word], Viewpoint], Iterator[Seen]]] = {
    **dict.fromkeys(("echo", "basename", "dirname"), _says),
    **dict.fromkeys(("test", "[", "[["), _test),
    "printf": _printf,
    "read": _read,
}


# Programs that open no file


def _only(pattern: str) -> Looker:
    def look(texts: Sequence[str], view: Viewpoint) -> Iterator[Seen]:
        if not re.fullmatch(pattern, "".join(f" {certain(text)}" for text in texts), re.DOTALL):
            raise NotLookingError("its arguments are not known to be harmless")
        return iter(())

    return look


# Programs whose operands are files


def _files(listed: str, *, content: bool = True, most: int = MAX_FILES) -> Looker:
    options = Options(listed)

    def look(texts: Sequence[str], view: Viewpoint) -> Iterator[Seen]:
        arguments = options.read(texts)
        if len(arguments.operands) > most or (most == 1 and arguments.operands and texts[-1] != arguments.operands[0]):
            raise NotLookingError("it writes to its second file")
        if any(name.startswith("@") for name in arguments.operands):
            raise NotLookingError("it may take further options from a file")
        return _operands(arguments, view, content=content)

    return look


def _operands(arguments: Arguments, view: Viewpoint, *, content: bool = True) -> Iterator[Seen]:
    """Another system's version of a program may take an option's value for a file."""
    is_there = os.path.isfile if content else os.path.exists
    folder = view.folder or view.workspace
    values = (
        value
        for _, value in arguments.options
        if value and is_there(seen_from(view.workspace, os.path.join(folder, value)))
    )
    return view.files(*(name for name in arguments.operands if name != "-"), *values, content=content)


def _lists(listed: str, *, deep: str = "") -> Looker:
    """It goes into the folders that it finds always, or only with one of the `deep` options."""
    options = Options(listed)

    def look(texts: Sequence[str], view: Viewpoint) -> Iterator[Seen]:
        arguments = options.read(texts)
        for name in arguments.operands or ["."]:
            yield from (view.tree if not deep or arguments.has(deep) else view.files)(name, content=False)

    return look


_DIFF = Options(
    """-abBciNpqrstuwyZ -CIUWx= --brief --recursive --unified? --color? --side-by-side --ignore-all-space --new-file
    --suppress-common-lines --strip-trailing-cr --exclude="""
)


def _diff(texts: Sequence[str], view: Viewpoint) -> Iterator[Seen]:
    for name in _DIFF.read(texts).operands:
        yield from view.tree(name, follows=True) if name != "-" else ()


_FIND_FLAGS = re.compile(
    r"[()!,]|-(not|a|and|o|or|print0?|ls|prune|quit|empty|depth|xdev|mount|readable|writable|executable|true|false)"
)
_FIND_TESTS = re.compile(
    r"-(i?(l?name|path|wholename|regex)|(regex)?type|(max|min)depth|size|[acm](time|min)|perm|newermt|user|group|links)"
)


def _find(texts: Sequence[str], view: Viewpoint) -> Iterator[Seen]:
    count = next((index for index, text in enumerate(texts) if text.startswith(("-", "(", "!"))), len(texts))
    rest = map(certain, texts[count:])
    for text in rest:
        if text == "-newer":
            yield from view.files(next(rest, ""), content=False)
        elif _FIND_TESTS.fullmatch(text) or text == "-printf":
            next(rest, "")
        elif not _FIND_FLAGS.fullmatch(text):
            raise NotLookingError(f"its {text[:40]} is not known to be harmless")
    for name in texts[:count] or ["."]:
        yield from view.tree(name, content=False)


# Programs that take a pattern or a program first


def _split(arguments: Arguments, given_by: str) -> tuple[list[str], list[str]]:
    """The patterns, and the files."""
    if arguments.has(given_by):
        return arguments.values(given_by), arguments.operands
    return [certain(text) for text in arguments.operands[:1]], arguments.operands[1:]


_SEARCH = """-abcFHhIiLlnoqsvwx -ABCem= --regexp= --after-context= --before-context= --max-count= --ignore-case
    --line-number --count --files-with-matches --files-without-match --only-matching --invert-match --word-regexp
    --fixed-strings --quiet --no-filename --with-filename --no-messages --line-buffered --line-regexp --text --null
    --byte-offset"""
_GREP = Options(
    _SEARCH,
    """-#EGPrRTZz --recursive --extended-regexp --perl-regexp --context: --color? --colour? --binary-files: --include=
    --exclude= --exclude-dir= --basic-regexp --silent --no-group-separator""",
)


def _grep(texts: Sequence[str], view: Viewpoint) -> Iterator[Seen]:
    arguments = _GREP.read(texts)
    names = [name for name in _split(arguments, "-e --regexp")[1] if name != "-"]
    if not arguments.has("-r -R --recursive"):
        yield from view.files(*names)
        return
    for name in names or ["."]:
        yield from view.tree(name, follows=arguments.has("-R"), skips=partial(_grep_skips, _grep_filters(arguments)))


def _grep_filters(arguments: Arguments) -> dict[str, list[str]]:
    """Only those that every grep reads alike. To leave one out is to check more files."""
    names = ("--include", "--exclude", "--exclude-dir")
    given = {name: arguments.values(name) for name in names}
    plain = {name: [each for each in given[name] if re.fullmatch(r"\*?[\w.-]+", each)] for name in names}
    if given["--include"]:  # the last filter that matches decides, and the first one what becomes of other files
        if given["--exclude"] or plain["--include"] != given["--include"]:
            plain["--include"] = []
        plain["--exclude"] = []
    return plain


def _grep_skips(filters: dict[str, list[str]], name: str, is_folder: bool) -> bool:
    def matches(option: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in filters[option])

    if is_folder:
        return matches("--exclude-dir")
    return not matches("--include") if filters["--include"] else matches("--exclude")


_RG_FILTERS = """-.u -gtTd= --hidden --no-ignore --no-ignore-vcs --glob= --iglob= --type= --type-not= --max-depth=
    --max-filesize= --follow --no-config"""
_RG = Options(
    _SEARCH,
    _RG_FILTERS,
    """-0NPpSU -Mjr= --context= --color= --replace= --max-columns= --sort= --sortr= --files --type-list --json --vimgrep
    --heading --no-heading --no-line-number --column --smart-case --case-sensitive --multiline --multiline-dotall
    --pcre2 --count-matches --stats --trim --passthru --pretty --version --include-zero --max-columns-preview
    --context-separator= --no-context-separator""",
)


def _rg(texts: Sequence[str], view: Viewpoint) -> Iterator[Seen]:
    """Ripgrep itself says which files it would search: its rules for ignoring them are many."""
    arguments = _RG.read(texts)
    settings = view.env.get("RIPGREP_CONFIG_PATH")
    if settings and any(map(Path(real_path(view.path(settings))).is_relative_to, view.folders)):
        raise NotLookingError("its settings are in the workspace, and can name a program")
    content = not arguments.has("--files --type-list --version")
    names = _split(arguments, "-e --regexp")[1] if content else arguments.operands
    yield from view.files(*(name for name in names if name != "-"), content=content)
    folders = [name for name in names or ["."] if os.path.isdir(view.on_disk(name))]
    if not folders or (view.piped and content and not names):
        return
    if view.files_change:
        raise NotLookingError("the script may change which files it ignores")
    if unsaved := [path for path in view.unsaved if os.path.basename(path) in _IGNORE_FILES]:
        raise NotLookingError(f"{unsaved[0]} is unsaved, and says which files it ignores")
    yield from (seen for name in folders if content for seen in view.never_saved(view.path(name)))
    filters = arguments.spelled(only=f"-. -u -g -t -T -d -L {_RG_FILTERS.replace('=', '')}")
    if (listed := view.run("rg", "--files", "--null", *filters, "--", *folders)) is None:
        for name in folders:
            yield from view.tree(name, content=content, follows=True)
        return
    plain = not (settings or arguments.has("-L --follow"))
    real = {name: real_path(view.path(name)) for name in folders}
    for name in listed.split("\0")[:-1]:
        top = next((top for top in folders if name.startswith(top.rstrip("/") + "/")), None)
        path = f"{real[top]}/{name[len(top) :].lstrip('/')}" if top else view.path(name)
        yield Seen(path, content, plain and top is not None)


def prints_only_names(program: str, texts: Sequence[str]) -> bool:
    """Whether a search prints nothing but the paths of files that it sees, one to a line."""
    arguments = (_RG if program == "rg" else _GREP).read(texts)
    listing, narrowing = "-l --files-with-matches --files", "-e -i -w -F --include --exclude --exclude-dir -g -t -T"
    own = "--glob --type --hidden" if program == "rg" else "-r -R -E -I -s"
    return arguments.has(listing) and not arguments.spelled(without=f"{listing} {narrowing} {own}")


def _scripted(listed: str, given_by: str, check: Callable[[str], None]) -> Looker:
    options = Options(listed)

    def look(texts: Sequence[str], view: Viewpoint) -> Iterator[Seen]:
        arguments = options.read(texts)
        scripts, names = _split(arguments, given_by)
        # BSD's programs stop at their first operand, and so take that for the script even if `-e` follows.
        if arguments.operands and arguments.has(given_by) and texts[-len(names) :] != names:
            raise NotLookingError("an option follows a file")
        for script in scripts:
            check(script)
        return _operands(Arguments(arguments.options, names), view)

    return look


_JQ = _scripted(
    """-acCeMjnrRsS --raw-output --compact-output --slurp --raw-input --null-input --sort-keys --exit-status
    --join-output --tab --indent= --ascii-output --monochrome-output --color-output --stream""",
    "",
    languages.check_jq,
)


def _jq(texts: Sequence[str], view: Viewpoint) -> Iterator[Seen]:
    kept, rest = [], iter(texts)
    for text in rest:
        if text in ("--arg", "--argjson") and "--" not in kept:
            certain(next(rest, "")), certain(next(rest, ""))
        else:
            kept.append(text)
    return _JQ(kept, view)


_NAMES = r"( [\w.+][\w.+-]*)+"
_PROGRAMS: dict[str, Looker] = {
    **dict.fromkeys(("true", "false", ":", "whoami", "nproc", "hostname", "arch", "xargs"), _only("")),
    **dict.fromkeys(("exit", "break", "continue", "sleep", "seq"), _only(r"( [\d.]+[sm]?)*")),
    **dict.fromkeys(("pwd", "uname", "id"), _only("( -[a-zLP]+)*")),
    **dict.fromkeys(("which", "type"), _only(f"( -a)?{_NAMES}")),
    "command": _only(f" -[vV]{_NAMES}"),
    "set": _only("( -[eux]+| -[eux]*o pipefail)+"),
    "date": _only(r"( -u| -R| -I\w*)*( \+[\w%:.,/+-]*( %[\w%:.,/+-]*)*)?"),
    **dict.fromkeys(("tr", "expr"), _only(".*")),
    "bc": _only("( -l)?"),
    "cat": _files("-AbeEnstTuv --number"),
    "head": _files("-#qv -cn= --lines= --bytes="),
    "tail": _files("-#Ffqrv -cn= --lines= --bytes="),
    "wc": _files("-clLmw --lines --words --bytes --chars"),
    "nl": _files("-bnsvw="),
    "tac": _files(""),
    "rev": _files(""),
    "cut": _files("-s -bcdf= --delimiter= --fields= --characters= --complement --output-delimiter="),
    "paste": _files("-s -d="),
    "sort": _files(
        """-bCcdfghiMnRrsuVz -kt= --unique --reverse --numeric-sort --version-sort --human-numeric-sort --stable
        --ignore-case --key= --field-separator="""
    ),
    "uniq": _files("-cDdiu -fsw= --count --repeated --unique", most=1),
    "comm": _files("-123"),
    "join": _files("-i -12ajtv="),
    "fmt": _files("-su -w="),
    "cmp": _files("-bls"),
    "column": _files("-tx -cs="),
    "fold": _files("-bs -w="),
    "expand": _files("-t="),
    "od": _files("-abcdovx -AjNt="),
    "hexdump": _files("-Ccvx -ns="),
    "xxd": _files("-cgls=", most=1),
    "strings": _files("-a -n="),
    "base64": _files("-d --decode -w="),
    "file": _files("-bLi --mime --mime-type --brief"),
    **dict.fromkeys(("md5sum", "sha1sum", "sha256sum", "sha512sum", "b2sum", "cksum"), _files("")),
    "md5": _files("-qr"),
    "shasum": _files("-a="),
    "stat": _files("-L -cft= --format= --printf=", content=False),
    "realpath": _files("-emqs --relative-to=", content=False),
    "readlink": _files("-efmn", content=False),
    "ls": _lists(
        """-1@AabCcdFfGghiklmnOopQRrSsTtUuvXx --all --almost-all --color? --group-directories-first --time-style:
        --sort: --ignore: --full-time --human-readable --directory --reverse""",
        deep="-R",
    ),
    "tree": _lists("-aCDdFfhiJnpstv -ILP= --du --filelimit= --dirsfirst --noreport --prune --gitignore --charset="),
    "du": _lists("-abchkmsx -d= --max-depth= --apparent-size --exclude="),
    "find": _find,
    "diff": _diff,
    **dict.fromkeys(("grep", "egrep", "fgrep"), _grep),
    "rg": _rg,
    "sed": _scripted("-Enruz -e= --quiet --regexp-extended --expression=", "-e --expression", languages.check_sed),
    "awk": _scripted("-Fv=", "", languages.check_awk),
    "jq": _jq,
    "git": git,
}
