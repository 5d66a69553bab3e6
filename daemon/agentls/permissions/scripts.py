"""Judges a shell script: each of its commands, and each file that it redirects or names."""

import glob
import os
import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice

from agentls.config.rules import NAME
from agentls.permissions import command_patterns, patterns
from agentls.permissions.files import FilePolicy
from agentls.permissions.instances import instances
from agentls.permissions.looking.options import expanded
from agentls.permissions.looking.programs import check_program, is_own, sets_variables
from agentls.permissions.looking.relays import look
from agentls.permissions.looking.sight import NotLookingError, OtherProgramError, Seen, Viewpoint
from agentls.permissions.needs import ALLOW, LOOK, Cause, Decision, ask, strictest
from agentls.permissions.shell import HARMLESS_FILES, Script
from agentls.permissions.simple_command import Command, Word, is_local
from agentls.permissions.suggestions import exactly, suggest
from agentls.process.git_config import git_config
from agentls.process.relocation import reach, real_path, seen_from
from agentls.text.paths import is_inside

MAX_MATCHES = 300
"""How many of the paths that a command's wildcards match are judged."""
_MAX_CAUSES = 20
_MAX_SECONDS = 10
_NEVER_READING = {"echo", "printf", "ls", "test", "[", "[[", "stat", "cd"}
_LOOKING_WRAPPERS = {"timeout", "time", "nice", "command", "env", "stdbuf"}
_PUBLIC_VARIABLES = re.compile(r"\d+|HOME|PWD|OLDPWD|PATH|USER|SHELL|LANG|TERM|PIPESTATUS|VIRTUAL_ENV|GOPATH")
_NAME_FILES = {"sed", "dd", "find", "tar", "unzip", "patch", "sh", "bash", "source", "."}
_IN_PLACE = re.compile(r"-[Enprsuz0]*i|--in-place")
_RUNS_A_FILE = re.compile(r"\S+/|(python[\d.]*|node|ruby|perl|php) [^-]")


class ScriptPolicy:
    """`free` is a mode that needs no rule for it. With `only_looking`, no mode or rule frees anything else."""

    def __init__(
        self,
        script: Script,
        files: FilePolicy,
        env: Mapping[str, str],
        unsaved: Collection[str],
        *,
        free: bool,
        only_looking: bool,
    ) -> None:
        self._script, self._rules, self._env = script, files.rules, env
        self._unsaved = unsaved
        self._reading = replace(files, mode="ask")
        self._files = self._reading if only_looking else files
        self._free = free and not only_looking
        self._only_looking = only_looking
        self._may_look = only_looking or self._rules.has("allow", "look")
        self._writes = [word for word in script.writes if word.value not in HARMLESS_FILES]
        self._lost = script.lost
        self._folders = self._find_folders()
        only_folder = self._folders[0] if len(self._folders) == 1 and not self._lost else None
        self._instances = [instances(command, script, only_folder) for command in script.commands]
        self._deadline = time.monotonic() + _MAX_SECONDS
        self._sights: dict[int, Decision | NotLookingError] = {}
        self._looked: set[int] = set()
        """The commands that need no rule because they only look."""

    def judge(self) -> Decision:
        script, restricts = self._script, self._rules.restricts
        decisions = [*map(self._command, range(len(script.commands))), *self._redirections()]
        if self._files.mode != "all" or restricts("read"):
            named = self._files_named(lambda index: index not in self._looked)
            if strictest(*named) is not ALLOW:  # but the `.env` of `grep .env README` is no file
                decisions += self._files_named(lambda index: self._own_sight(index) is not ALLOW)
        if restricts("edit"):
            decisions += self._edited_in_place()
        if script.unclear and (not self._free or restricts("shell", "edit", "read")):
            decisions.append(ask("unclear", f"The rules cannot be checked against {script.unclear}."))
        decision = strictest(*decisions)
        return replace(decision, suggested=()) if decision.is_guarded else decision

    def _find_folders(self) -> list[str]:
        """Each real folder that a relative path may start from."""
        script, folders = self._script, [self._files.root]
        for index, target in enumerate(script.moves):
            given = [self._files.path(folder, target.replace("\0", "")) for folder in folders]
            reached = list(map(os.path.normpath, given))
            # Bash takes `link/..` by its text, and by the link if that fails.
            self._lost |= ".." in target and list(map(real_path, given)) != list(map(real_path, reached))
            is_certain = (
                not index and script.moves_first and not script.detaches and os.access(f"{reach(given[0])}/.", os.X_OK)
            )
            folders = reached if is_certain else [*folders, *reached]
        return list(dict.fromkeys(map(real_path, folders))) if script.moves else folders

    # Commands

    def _command(self, index: int) -> Decision:
        command = self._script.commands[index]
        if restricted := self._restriction(index):
            return restricted
        if self._free or command.transparent or self._changes_nothing(command):
            return ALLOW
        forms = [self._without_detours(each) for each in self._instances[index]]
        if not self._only_looking:
            for found in ([self._rule_for(command)], [] if forms == [command] else list(map(self._rule_for, forms))):
                if found and all(found):
                    is_wide = any(patterns.has_wildcard(pattern) for pattern in found)
                    return strictest(*map(self._guarded_operands, forms)) if is_wide else ALLOW
        sight = self._sight(index)
        if sight is ALLOW and self._may_look:
            self._looked.add(index)
            return ALLOW
        narrow, looking = (f"shell:{command.pattern()}",), () if self._may_look else (LOOK,)
        if isinstance(sight, NotLookingError):
            expected = self._only_looking or (self._may_look and not isinstance(sight, OtherProgramError))
            why = Cause("not-looking", f"`{str(command)[:60]}` may do more than look: {sight}.")
            return Decision("ask", (why,) if expected else (), narrow, suggest(forms, self._folders))
        if sight is ALLOW or sight.suggested:
            suggested = () if sight.is_guarded else (*looking, *sight.suggested)
        else:
            suggested = exactly(command) if {cause.kind for cause in sight.causes} == {"outside"} else ()
        return Decision("ask", sight.causes if self._may_look else (), narrow, suggested)

    def _rule_for(self, command: Command) -> str:
        found = self._rules.patterns("allow", "shell", command.spellings())
        return next((each.text for each in found if command_patterns.covers(each.text, command, self._folders)), "")

    def _restriction(self, index: int) -> Decision | None:
        command, rules = self._script.commands[index], self._rules
        if rules.restricts("look") and not isinstance(self._sight(index), NotLookingError):
            looking = rules.restriction(["look"], lambda pattern: True)
        else:
            looking = None
        if not rules.restricts("shell"):
            return looking
        forms = {form for each in (command, *self._instances[index]) for form in each.disguises()}

        def covers(pattern: str) -> bool:
            return patterns.matches_command(forms, pattern.replace(NAME, "*"))

        if restricted := rules.restriction(["shell"], covers, forms):
            return strictest(restricted, looking or ALLOW)
        if (start := command.known_start()) and not command.transparent and not looking:
            written = re.split(r"[*?\\]", start)[0]
            for each in (*rules.patterns("deny", "shell"), *rules.patterns("ask", "shell")):
                if each.text.startswith(written) and patterns.literal_start(each.text).startswith(start):
                    return ask("unclear", f'Once expanded, `{command}` may match the rule "{each.rule}".')
        return looking

    def _changes_nothing(self, command: Command) -> bool:
        if command.assignments or command.redirected or not command.words:
            return False
        if command.quotes:
            with suppress(NotLookingError):
                check_program(command, self._view(self._folders[0]))
                return not self._only_looking or not self._foreign_variables
        if command.words[0].value in ("true", ":") and len(command.words) == 1:
            return len(self._script.commands) > 1  # as in `make || true`
        return command.words[0].value == "cd" and self._stays_home

    @cached_property
    def _stays_home(self) -> bool:
        """Whether the `cd`s leave each rule meaning what it meant: `rm -r build` is another thing in `src`."""
        root, commands = self._files.root, self._script.commands
        if self._lost or self._folders == [root]:
            return not self._lost
        if not all(
            each == root or (is_inside(each, root) and not self._files.controls(each)) for each in self._folders
        ):
            return False
        if any(self._reading.judge("read", each) is not ALLOW for each in self._folders):
            return False
        for index, command in enumerate(commands):
            start = " ".join(map(str, command.words[:2]))
            names_files = command.program in _NAME_FILES or _RUNS_A_FILE.match(start)
            if command.program == "git":  # another repository has other settings and hooks
                repositories = {git_config(folder).git_dir for folder in (root, *self._folders)}
                if self._writes or len(repositories) > 1 or any(git_config(folder).failed for folder in self._folders):
                    return False
            elif (names_files or command_patterns.changes_files(command)) and self._own_sight(index) is not ALLOW:
                return False
        return not any(command.program == "git" and command_patterns.changes_files(command) for command in commands)

    def _without_detours(self, command: Command) -> Command:
        """`git -C WORKSPACE --no-pager status` is `git status`, and an address is the same with quotes and without."""
        words = list(command.words)
        if [word.value for word in words[:3]] == ["gh", "api", "--paginate"]:
            words.append(words.pop(2))
        if len(words) > 2 and words[1].value == "api" and re.fullmatch(r"[\w/.{}?&=%-]+", path := words[2].value or ""):
            words[2] = Word(path, path)
        while len(words) > 2 and words[0].value == "git":
            if words[1].value == "--no-pager":
                del words[1]
            elif words[1].value == "-C" and self._is_here(words[2].value):
                del words[1:3]
            else:
                break
        return replace(command, words=words)

    def _is_here(self, path: str | None) -> bool:
        if not path or "\0" in path or self._lost:
            return False
        return all(real_path(self._files.path(folder, path)) == folder for folder in self._folders)

    def _guarded_operands(self, command: Command) -> Decision:
        """`cp *` was not written with git's hooks in mind."""
        if not command_patterns.changes_files(command):
            return ALLOW
        try:
            paths = {path for folder in self._folders for path in command_patterns.operands(command, folder)}
        except NotLookingError:
            return ALLOW
        judged = (self._files.judge("edit", path, only_guards=True) for path in islice(sorted(paths), MAX_MATCHES))
        return strictest(*(each for each in judged if any(cause.kind == "controlling" for cause in each.causes)))

    # Looking

    def _sight(self, index: int) -> Decision | NotLookingError:
        """What the rules for reading say to all that a command shows, or why it may do more than look."""
        command = self._script.commands[index]
        others = (at for at, each in enumerate(self._script.commands) if not each.transparent)
        if sets_variables(command):  # with it, a rule such as `rm "$file"` would cover any file
            others = (at for at in others if "$" in self._rule_for(self._script.commands[at]))
        steers = (command.program == "cd" or sets_variables(command)) and not self._only_looking
        if steers and any(isinstance(self._own_sight(at), NotLookingError) for at in others):
            return OtherProgramError("other commands depend on it")
        return self._own_sight(index)

    def _own_sight(self, index: int) -> Decision | NotLookingError:
        if index not in self._sights:
            try:
                self._sights[index] = self._may_see(self._seen(index))
            except NotLookingError as error:
                self._sights[index] = error.with_traceback(None)
        return self._sights[index]

    def _seen(self, index: int) -> Iterator[Seen]:
        script, command = self._script, self._script.commands[index]
        if command.redirected:
            raise OtherProgramError("its output goes to a file")
        if command.words and command.words[0].value == "cd" and not command.assignments:
            if self._lost:
                raise NotLookingError("it is not clear where it goes")
            yield from (Seen(folder, content=False) for folder in self._folders)
            return
        others = (at for at in range(index) if script.commands[at].program == "git")
        git_changes = any(isinstance(self._own_sight(at), NotLookingError) for at in others)
        for folder in [None] if self._lost else self._folders:
            view = self._view(folder, git_changes=git_changes, piped=command.piped)
            for each in self._instances[index]:
                if time.monotonic() > self._deadline:
                    raise NotLookingError("the script takes too long to check")
                yield from look(each, view)
            yield from self._seen_by_the_shell(view)

    def _seen_by_the_shell(self, view: Viewpoint) -> Iterator[Seen]:
        script = self._script
        if self._foreign_variables:
            raise NotLookingError(f"${self._foreign_variables[0]} may hold a secret")
        for wrapper in (command for command in script.commands if command.transparent):
            if wrapper.program not in _LOOKING_WRAPPERS:
                raise NotLookingError(f"the script uses {wrapper.program}")
            check_program(wrapper, view)
        if any(word.value and os.path.isdir(view.on_disk(word.value)) for word in script.reads):
            raise NotLookingError("its input is a folder")
        lists = [word for word in script.lists if word.value is None and not word.is_quoted]
        yield from view.files(*expanded(lists, view), content=False)

    @cached_property
    def _foreign_variables(self) -> list[str]:
        own = (name for name in self._script.variables if is_local(name) or name in self._script.values)
        names = self._script.variables.difference(name for name in own if is_own(name, self._env))
        return sorted(name for name in names if not _PUBLIC_VARIABLES.fullmatch(name))

    def _view(self, folder: str | None, *, git_changes: bool = False, piped: bool = False) -> Viewpoint:
        return Viewpoint(
            workspace=self._files.root,
            additional_folders=self._files.additional_folders,
            folder=folder,
            env=self._env,
            unsaved=self._unsaved,
            hides_names=self._rules.restricts("read"),
            files_change=bool(self._writes),
            git_changes=git_changes,
            piped=piped,
        )

    def _may_see(self, seen: Iterable[Seen]) -> Decision:
        asks: dict[str, Decision] = {}
        for path, content, plain in seen:
            if path in HARMLESS_FILES or (plain and self._reading.is_unremarkable(path)):
                continue
            if re.search(r"^/+(proc|dev/(fd|std))", os.path.normpath(path)):
                raise NotLookingError(f"{path} is another file for each process")
            decision = self._reading.judge("read", path, only_guards=plain, only_name=not content)
            if decision.verdict == "deny" and (rule := decision.causes[0].rule):  # an ask must not read as a refusal
                return Decision("deny", (Cause("rule", f'It would look at what the rule "{rule}" denies.', rule),))
            if decision.verdict != "allow":
                if decision.suggested and not decision.is_guarded:
                    decision = self._for_folder(path) or decision
                asks[decision.reason] = decision
                if decision.is_guarded or not decision.suggested or len(asks) > _MAX_CAUSES:
                    return replace(strictest(*asks.values()), suggested=())
        return strictest(*asks.values())

    def _for_folder(self, path: str) -> Decision | None:
        """One rule for the folder that the script goes to serves better than one for each file in it."""
        places = (folder for folder in self._folders if is_inside(real_path(path), folder))
        return next((each for folder in places if (each := self._reading.judge("read", folder)).suggested), None)

    # Files

    def _redirections(self) -> Iterator[Decision]:
        for action, targets in (("read", self._script.reads), ("edit", self._writes)):
            for target in targets:
                if target.value in HARMLESS_FILES:
                    continue
                if action == "edit" and self._only_looking:
                    yield ask("not-looking", f"It writes to {target.source[:60]}.")
                elif target.value is not None and not (self._lost and not os.path.isabs(target.value)):
                    for path in self._places(target.value):
                        yield _with_reading(self._files.judge(action, path, only_guards=self._free))
                elif not self._free or self._rules.restricts("read", action):
                    yield ask("unclear", f"It is not clear which file {target.source} is.")

    def _edited_in_place(self) -> Iterator[Decision]:
        """What the `deny` and `ask` rules say to the files of `sed -i` and `perl -i`."""
        for command in (each for forms in self._instances for each in forms if each.program in ("sed", "perl")):
            if any(_IN_PLACE.match(str(word)) for word in command.words):
                with suppress(NotLookingError):
                    paths = {path for folder in self._folders for path in command_patterns.operands(command, folder)}
                    for path in islice(filter(self._exists, sorted(paths)), MAX_MATCHES):
                        yield replace(self._files, mode="all").judge("edit", path)

    def _files_named(self, counts: Callable[[int], bool]) -> Iterator[Decision]:
        """Judges the paths among the commands' arguments, so that `cat` does not show what `read` may not."""
        commands = (each for index, forms in enumerate(self._instances) if counts(index) for each in forms)
        readers = (command for command in commands if command.program not in _NEVER_READING)
        named: dict[str, None] = {}
        matched: list[str] = []
        for word in dict.fromkeys(word for command in readers for word in command.words[1:]):
            for place in (place for text in _path_like(word) for place in self._places(text)):
                if word.value is None and glob.has_magic(word.glob or ""):
                    matched += _matches(self._files.root, place, MAX_MATCHES + 1 - len(matched))
                else:
                    named[os.path.join(self._files.root, place)] = None
        for path in filter(self._exists, (*named, *matched)):
            yield self._files.judge("read", path, only_guards=True)
        if len(matched) > MAX_MATCHES and self._rules.restricts("read"):
            yield ask("unclear", "Its wildcards match too many files to check against the rules.")

    def _exists(self, path: str) -> bool:
        return os.path.exists(seen_from(self._files.root, path))

    def _places(self, path: str) -> set[str]:
        folders = (os.path.relpath(folder, self._files.root) if self._script.moves else "." for folder in self._folders)
        return {os.path.join(".", folder, path) for folder in folders}  # with the dot, `a:b` is no URI


def _with_reading(decision: Decision) -> Decision:
    """What is written outside the workspace, such as a log, is read next."""
    if not any(cause.kind == "outside" for cause in decision.causes):
        return decision
    reading = (f"read:{rule.partition(':')[2]}" for rule in decision.suggested)
    return replace(decision, suggested=tuple(dict.fromkeys((*decision.suggested, *reading))))


def _path_like(word: Word) -> set[str]:
    """The word, and the end of one such as `--file=PATH`, `@PATH` or `HEAD:PATH`."""
    text = word.value or word.glob or ""
    if len(text) > 1024 or "\0" in text:
        return set()
    return {text, text.partition("=")[2], re.split("[=@:]", text)[-1]} - {""}


def _matches(folder: str, pattern: str, most: int) -> list[str]:
    """A folder at a time, so that `/*/*/*/*` takes no longer than `*`. With `most` paths, there may be more."""
    paths = ["/" if pattern.startswith("/") else folder]
    for name in filter(None, pattern.split("/")):
        found = (
            os.path.join(path, match) for path in paths for match in glob.iglob(name, root_dir=seen_from(folder, path))
        )
        paths = list(islice(found, most))
        if len(paths) == most:
            break
    return paths
