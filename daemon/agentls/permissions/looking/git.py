"""Git's verbs that only read. Where one shows files' text, git itself is asked which files those would be."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from agentls.config.secrets import is_secret
from agentls.permissions.looking.options import Arguments, Options, certain
from agentls.permissions.looking.sight import NotLookingError, OtherProgramError, Seen, Viewpoint
from agentls.process.git_config import GitConfig, git_config, run_git, stamp
from agentls.process.relocation import real_path
from agentls.text.paths import is_inside

_STARTS_PROGRAMS = re.compile(
    r"core\.(fsmonitor|pager)|pager\..*|diff\.external|diff\..*\.(command|textconv)|filter\..*\.(clean|smudge|process)"
    r"|merge\..*\.driver|gpg\.(.*\.)?program|log\.showsignature|hook\..*|remote\..*\.promisor|extensions\.partialclone",
    re.DOTALL,
)
_READS_FILES = r"blame\.ignorerevsfile|mailmap\.file"
_VERIFIES = re.compile(r"%[-+ ]?G|%\(\*?signature")
"""In a format, these start gpg."""
_NOTHING_TO_SHOW = re.compile(
    rb"^fatal: (ambiguous argument|bad revision|bad object|your current branch|.*no merge base|Invalid .*(range|expr)"
    rb"|unable to resolve revision|invalid object name|path .* (does not exist|exists on disk))"
    rb"|^No stash entries|is not a valid reference",
    re.MULTILINE,
)
_PLAIN_KEYS = re.compile(
    r"user\.(name|email)|remote\.\w+\.url"
    r"|(core|init|gc|fetch|pull|push|rebase|commit|branch|remote)\.(?!.*(command|proxy|askpass|url))[\w./-]+"
)
_MAX_SUBMODULES = 32
_QUIET = ("-c", "diff.autoRefreshIndex=false", "-c", "log.showSignature=false")

_PATCH = "-p -u -U -W --patch --unified --check --word-diff --word-diff-regex --color-words --function-context"
_SUMMARY = "-s --no-patch --stat --shortstat --numstat --name-only --name-status --summary --raw --quiet --dirstat"
_LAYOUT = "--oneline --pretty --format --graph --color --exit-code --compact-summary -z --no-stat"
_DIFF = """-abpRsuwWz -CMU? -GS= --patch --no-patch --unified? --stat? --shortstat --numstat --dirstat? --summary --raw
    --compact-summary --name-only --name-status --quiet --exit-code --check --color? --no-color --word-diff?
    --color-words? --color-moved? --function-context --diff-filter: --find-renames? --no-renames --ignore-all-space
    --ignore-space-change --ignore-blank-lines --ignore-space-at-eol --ignore-cr-at-eol --patience --histogram --minimal
    --no-ext-diff --no-textconv --no-prefix --abbrev? --full-index --pickaxe-regex --pickaxe-all
    --find-object: --no-stat --find-copies? --diff-algorithm: --inter-hunk-context: --stat-width: --stat-count:
    --word-diff-regex: --src-prefix: --dst-prefix: --no-abbrev"""
_COMMITS = """-#EFgi -n= --max-count= --skip= --since= --after= --until= --before= --author= --committer= --grep=
    --all-match --invert-grep --regexp-ignore-case --all --branches? --tags? --remotes? --not --merges --no-merges
    --first-parent --ancestry-path --full-history --reverse --topo-order --date-order --left-right --left-only
    --right-only --cherry --cherry-pick --cherry-mark --boundary --no-walk? --simplify-by-decoration --oneline --pretty?
    --format: --graph --decorate? --no-decorate --abbrev-commit --date: --relative-date --parents --children --source
    --color? --no-color --walk-reflogs --extended-regexp --fixed-strings --perl-regexp --author-date-order
    --min-parents: --max-parents: --simplify-merges --decorate-refs: --decorate-refs-exclude: --no-notes"""
_REFS = "-i --list --contains --no-contains --merged --no-merged --points-at= --sort= --format= --color? --no-color"
_VERBS = {
    "status": Options(
        "-bsz -u? --short --branch --long --porcelain? --untracked-files? --ignored? --show-stash --no-renames"
    ),
    "diff": Options(_DIFF, "--cached --staged --merge-base --ours --theirs"),
    "log": Options(_DIFF, _COMMITS, "-cm --cc --follow"),
    "show": Options(_DIFF, _COMMITS, "-cm --cc"),
    "diff-tree": Options(_DIFF, "-cmr --cc --root --no-commit-id"),
    "diff-index": Options(_DIFF, "--cached"),
    "diff-files": Options(_DIFF),
    "fsck": Options("--full --no-dangling --unreachable --connectivity-only --no-progress"),
    "stash show": Options(_DIFF),
    "stash list": Options("-# --oneline --date: --format: --pretty?"),
    "reflog": Options(_COMMITS),
    "rev-list": Options(_COMMITS, "--count --objects"),
    "shortlog": Options(_COMMITS, "-ens --summary --numbered --email"),
    "blame": Options("-eflnpstw -CM? -L= --porcelain --line-porcelain --date: --show-email --since:"),
    "grep": Options(
        """-#acEFGHhIiLlnoPpqvWwz -ABCem= --cached --line-number --ignore-case --count --name-only --files-with-matches
        --word-regexp --fixed-strings --extended-regexp --perl-regexp --heading --break --full-name --color?
        --and --or"""
    ),
    "cat-file": Options("-epst --batch-check"),
    "ls-files": Options(
        """-cdimostuvz --cached --deleted --ignored --modified --others --stage --unmerged --exclude-standard
        --error-unmatch --full-name --directory --eol --debug --exclude:"""
    ),
    "ls-tree": Options("-dlrtz --name-only --object-only --long --full-name --full-tree --abbrev?"),
    "rev-parse": Options(
        """-q --quiet --verify --short? --abbrev-ref? --symbolic-full-name --show-toplevel --show-prefix --show-cdup
        --git-dir --git-common-dir --absolute-git-dir --is-inside-work-tree --is-shallow-repository
        --is-bare-repository --is-inside-git-dir --git-path? --path-format: --symbolic --all --branches --tags"""
    ),
    "merge-base": Options("-a --all --is-ancestor --fork-point --octopus"),
    "describe": Options("--tags --always --all --long --contains --exact-match --abbrev: --match= --dirty?"),
    "name-rev": Options("--name-only --tags"),
    "cherry": Options("-v"),
    "show-ref": Options("-dqs --heads --tags --head --verify --quiet --hash"),
    "for-each-ref": Options(_REFS, "--count="),
    "branch": Options(_REFS, "-alrv --all --remotes --verbose --show-current"),
    "tag": Options(_REFS, "-l -n?"),
    "symbolic-ref": Options("-q --quiet --short"),
    "check-ignore": Options("-nqv --verbose --no-index"),
    "check-attr": Options("-a --all"),
    "check-ref-format": Options("--branch --normalize --allow-onelevel"),
    "show-branch": Options("-ar --all --remotes --current --list --more?"),
    "count-objects": Options("-vH"),
    "worktree list": Options("-v --porcelain"),
    "remote": Options("-v --verbose"),
    "remote get-url": Options("--push --all"),
    "config": Options("--get --get-all --local --global --bool --show-origin"),
    "version": Options(""),
}
_MOST_OPERANDS = {"branch": 0, "tag": 0, "remote": 0, "symbolic-ref": 1, "config": 1}
"""With more, they write."""
_LISTING = "-l --list --contains --no-contains --merged --no-merged --points-at"


def git(texts: Sequence[str], view: Viewpoint) -> Iterator[Seen]:
    folder, rest = view.path("."), list(texts)
    while rest and rest[0] in ("-C", "-P", "--no-pager", "--no-optional-locks"):
        if rest.pop(0) == "-C" and rest:
            folder = view.path(os.path.join(folder, certain(rest.pop(0))))
    verb, arguments = _verb(["version"] if rest == ["--version"] else rest)
    yield Seen(folder, content=False)
    folder = os.path.realpath(folder)
    config = git_config(folder)
    try:
        yield from _check_repository(config, folder, view)
        yield from _shown(verb, arguments, config, folder, view)
    except OSError as error:
        raise NotLookingError(f"git could not say what it would show ({error})") from None


def output(texts: Sequence[str], view: Viewpoint) -> str:
    """What a verb that prints only names or ids would print. `git` must have found that it only looks."""
    if view.git_changes:
        raise NotLookingError("the git command before it may change what it is given")
    folder = os.path.realpath(view.path("."))
    try:
        return os.fsdecode(run_git(git_config(folder).root or folder, "-C", folder, *_QUIET, *texts).stdout)
    except OSError as error:
        raise NotLookingError(f"git could not say what it would be given ({error})") from None


def _verb(texts: Sequence[str]) -> tuple[str, Arguments]:
    length = 2 if " ".join(texts[:2]) in _VERBS else 1
    if (verb := " ".join(map(certain, texts[:length]))) not in _VERBS:
        raise OtherProgramError(f"`git {verb[:40]}` is not among git's verbs that only read")
    arguments = _VERBS[verb].read(texts[length:])
    operands = arguments.operands
    if len(operands) > _MOST_OPERANDS.get(verb, len(operands)) and not arguments.has(_LISTING):
        raise NotLookingError("with that argument it may write")
    if verb == "reflog" and operands and not re.fullmatch(r"show|HEAD|main|master|.*[/@-].*", certain(operands[0])):
        raise NotLookingError("only `git reflog show` is sure to read")
    if verb == "config" and not (operands and _PLAIN_KEYS.fullmatch(operands[0].lower())):
        raise NotLookingError("git's settings may hold secrets")
    if verb == "show" and arguments.has("--all --branches --tags --remotes --walk-reflogs"):
        raise NotLookingError("a reference can stand for any file")
    late_pattern = arguments.dashes == 0 and not arguments.has("-e")
    # Some verbs pass on what follows `--` as options, and grep takes revisions after its first `--`.
    if any(operand.startswith("-") for operand in operands) or (verb == "grep" and late_pattern):
        raise NotLookingError("it is not clear what follows its `--`")
    for name, value in arguments.options:
        if value and (
            _VERIFIES.search(value)
            or re.search(r"%\(\*?raw", value)
            or (value.startswith("-") and name not in ("--sort", "-e"))
        ):
            raise NotLookingError(f"the value of {name} is not known to be harmless")
    return verb, arguments


def _check_repository(config: GitConfig, folder: str, view: Viewpoint) -> Iterator[Seen]:
    if view.files_change:
        raise NotLookingError("the script may change git's settings")
    if moved := [name for name in view.env if re.fullmatch("GIT_(.*DIR.*|WORK_TREE|INDEX_FILE)", name)]:
        raise NotLookingError(f"{moved[0]} is set")
    if config.root and (not is_inside(folder, config.root) or is_inside(folder, config.git_dir)):
        raise NotLookingError("the repository's files are elsewhere")
    if config.root not in ("", view.workspace) and is_inside(real_path(os.path.expanduser("~")), config.root):
        raise NotLookingError("the repository holds your home folder")
    pending, count = [config], 0
    while pending:  # git runs itself in each submodule, with the settings there
        yield from _check_settings(each := pending.pop(), view)
        for path in _submodules(each.root, stamp(f"{each.git_dir}/index")) if each.root else ():
            if (count := count + 1) > _MAX_SUBMODULES:
                raise NotLookingError("the repository has too many submodules to check")
            if os.path.lexists(f"{path}/.git"):
                pending.append(git_config(os.path.realpath(path)))


def _check_settings(config: GitConfig, view: Viewpoint) -> Iterator[Seen]:
    """The user's own settings are their choice. A repository's may have come with it."""
    if config.failed:
        raise NotLookingError("git's settings cannot be read there")
    for scope, file, key, value in config.settings:
        if scope in ("system", "global") and not any(is_inside(real_path(file), each) for each in view.folders):
            continue
        switched_off = value == "false" and re.fullmatch(r"core\.fsmonitor|log\..*|pager\..*", key)
        if (_STARTS_PROGRAMS.fullmatch(key) and not switched_off) or _VERIFIES.search(value):
            raise NotLookingError(f"the repository's setting {key} starts a program")
        if re.fullmatch(_READS_FILES, key):
            yield Seen(os.path.join(config.root, os.path.expanduser(value)))
    if config.hooks and os.access(f"{config.hooks}/post-index-change", os.X_OK):
        raise NotLookingError("the repository's post-index-change hook may run")
    if config.root and os.access(f"{config.git_dir}/objects/info/alternates", os.F_OK):
        raise NotLookingError("the repository borrows from another")


@lru_cache(maxsize=64)
def _submodules(root: str, index_stamp: object) -> list[str]:
    """By the index, since git goes into one that `.gitmodules` does not name."""
    listed = run_git(root, "ls-files", "--stage", "-z").stdout
    return [f"{root}/{os.fsdecode(name)}" for name in re.findall(rb"\x00160000 [^\t]*\t([^\0]*)", b"\0" + listed)]


def _shown(verb: str, arguments: Arguments, config: GitConfig, folder: str, view: Viewpoint) -> Iterator[Seen]:
    if verb.startswith(("remote", "config")):
        if any(re.match(r"https?://[^/]*@|.*://[^/]*:[^/]*@|.*\?", url) for url in _addresses(config)):
            raise NotLookingError("a remote's address holds a password or a token")
        return
    if verb == "grep" and not arguments.has("-e") and arguments.operands:
        certain(arguments.operands.pop(0))
        arguments.dashes = arguments.dashes and arguments.dashes - 1
    operands, names = arguments.operands, arguments.operands[: arguments.dashes]
    many_files = verb == "grep" or _shows_patches(verb, arguments)
    objects = many_files or verb == "show" or (verb == "cat-file" and not arguments.has("-e -s -t"))
    for index, operand in enumerate(operands):
        path, in_revision = _path_of(operand, index >= len(names), config.root or folder, folder)
        yield _seen(path, content=many_files or verb == "blame" or (objects and in_revision))
    if not config.root:
        for operand in {"diff": operands, "grep": ["."]}.get(verb, ()):  # these can work on any files
            yield from view.tree(os.path.join(folder, operand))
    elif objects:
        only_files = _check_objects(verb, names, config, folder)
        if many_files and not only_files:
            if view.git_changes:
                raise NotLookingError("the git command before it may change what it shows")
            yield from _files_in(verb, arguments, config, folder)


def _seen(path: str, *, content: bool = True, plain: bool = False) -> Seen:
    if content and is_secret(path) and os.path.isdir(path):  # a folder `.env` is no secret, but it may have been a file
        raise NotLookingError(f"{os.path.basename(path)} may have held secrets")
    return Seen(path, content, plain)


def _addresses(config: GitConfig) -> list[str]:
    rewritten = [setting.key.removeprefix("url.") for setting in config.settings if setting.key.startswith("url.")]
    return [*config.values(r"remote\..*url|branch\..*remote"), *rewritten]


def _shows_patches(verb: str, arguments: Arguments) -> bool:
    """A search of the changes tells as much about their text, if more slowly."""
    if not verb.startswith(("log", "show", "diff", "stash show")) or verb == "show-ref":
        return False
    by_default = verb in ("show", "diff", "stash show") and not arguments.has(_SUMMARY)
    return by_default or arguments.has(f"{_PATCH} -c --cc -m -S -G")


def _path_of(operand: str, is_path: bool, root: str, folder: str) -> tuple[str, bool]:
    """The path that an operand is or holds, and whether it is one in a revision. A branch passes for a missing file."""
    if operand.startswith((":!", ":^", ":(exclude)")):
        return folder, False
    if operand.startswith((":/", ":(")):
        return root, False
    if is_path or ":" not in operand:
        return os.path.join(folder, operand), False
    named = re.fullmatch(r"(?::[0-3]|(?:[^:{]|\{[^{}:]*\})*):(.*)", operand, re.DOTALL)
    if not named or re.search(r"\.\.(?!/)", operand):
        raise NotLookingError(f"it is not clear what {operand[:40]} names")
    return os.path.join(folder if named[1].startswith(("./", "../")) else root, named[1]), True


def _check_objects(verb: str, operands: Sequence[str], config: GitConfig, folder: str) -> bool:
    """An id or a tag can stand for a file's text with no name to judge it by, and a tree for files of shorter names.

    Returns whether each operand is a file or a folder in a revision, which is then all that is shown.
    """
    names = [part.lstrip("^") for each in operands for part in {each, *re.split(r"\.\.\.?(?!/)", each)}]
    if any("\n" in name or (name.startswith("/") and not is_inside(name, config.root)) for name in names):
        raise NotLookingError("it names a path outside the repository")
    if all(re.fullmatch(r"(HEAD[~^0-9]*)?", name) for name in names):
        return False
    asked = "".join(f"{name}\n" if ":" in name else f"{name}^{{}}\n" for name in names)
    kinds = _ask(config, folder, "cat-file", "--batch-check=%(objecttype)", given=asked).split("\n")[:-1]
    if len(kinds) != len(names):
        raise NotLookingError("it is not clear what its arguments name")
    for name, kind in zip(names, kinds, strict=True):
        if (kind == "blob" and ":" not in name) or (kind == "tree" and verb not in ("show", "cat-file")):
            raise NotLookingError(f"it is not clear which file {name[:40]} is")
    if verb == "diff":
        return kinds == ["blob", "blob"]
    # What is no object is taken for a pattern of paths.
    literal = (
        re.fullmatch(r"[\w./@~^-]+:[\w./ -]*", name) and not os.path.lexists(f"{folder}/{name}") for name in names
    )
    return verb == "show" and all(kind in ("blob", "tree") or plain for kind, plain in zip(kinds, literal, strict=True))


def _files_in(verb: str, arguments: Arguments, config: GitConfig, folder: str) -> Iterator[Seen]:
    """Runs the same command, with names in the place of text."""
    operands = [certain(each) if verb in ("log", "show") else each for each in arguments.operands]
    if arguments.dashes is not None:
        operands.insert(arguments.dashes, "--")
    if config.values(r"diff\.submodule")[-1:] == ["diff"]:
        raise NotLookingError("diff.submodule makes it show other repositories")
    if verb == "grep":
        options = ["-l", "-z", "--full-name", "-e", "", *arguments.spelled(only="--cached")]
    else:
        options = ["--name-status", "-z", "--no-relative", "--no-color", "--no-ext-diff", "--no-textconv"]
        options += {"log": ["--format="], "show": ["--format="], "diff-tree": ["-r"]}.get(verb, [])
        options += ["--topo-order"] * arguments.has("--graph")
        options += arguments.spelled(without=f"{_PATCH} {_SUMMARY} {_LAYOUT}")
    names = set(_ask(config, folder, *verb.split(), *options, *operands).split("\0"))
    if verb == "grep":
        names |= {name.partition(":")[2] for name in names}
        yield from {Seen(f"{config.root}/{os.path.dirname(name)}", content=False) for name in names if "/" in name}
    for name in sorted(names):
        if name and not re.fullmatch(r"\s*[ACDMRTUX]+[0-9]*", name):
            yield _seen(path := f"{config.root}/{name}", plain=is_inside(path, folder))


def _ask(config: GitConfig, folder: str, *arguments: str, given: str = "") -> str:
    done = run_git(config.root, "-C", folder, *_QUIET, *arguments, given=given)
    if done.returncode and done.stderr and not _NOTHING_TO_SHOW.search(done.stderr):
        raise OSError(done.stderr.decode(errors="replace").strip().partition("\n")[0][:100])
    return os.fsdecode(done.stdout)
