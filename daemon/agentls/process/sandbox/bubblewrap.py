"""Holds a command to its workspace with bubblewrap: no writes elsewhere, and no way to reach other programs."""

import os
import re
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import anyio
from anyio import to_thread

from agentls.config.others.folder import CLAUDE_SETTINGS
from agentls.config.parsing import decode, read_file
from agentls.config.secrets import HOME_SECRETS
from agentls.platform import LINUX
from agentls.process import relocation
from agentls.process.git import Repository
from agentls.process.launch import Launch
from agentls.process.programs import find_program
from agentls.process.sandbox import folders, git
from agentls.process.sandbox.git_settings import ConfigCopy
from agentls.process.sandbox.loopback import Loopback
from agentls.process.sandbox.mounts import (
    PRIVATE,
    Mounts,
    existing,
    hold_placeholder,
    is_placeholder,
    listening_sockets,
)
from agentls.process.sandbox.network import Network
from agentls.process.sandbox.proxy import Gate
from agentls_protocol._locations import Locations
from agentls_protocol.errors import AgentlsError

_ISOLATION = (
    *("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
)
_SYSTEM_LINKS = ("/run/current-system", "/run/opengl-driver")
"""NixOS keeps its programs behind these."""
_CACHE = "/run/cache"
_CACHES = {
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "POETRY_CACHE_DIR": "poetry",
    "npm_config_cache": "npm",
    "YARN_CACHE_FOLDER": "yarn",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "COMPOSER_CACHE_DIR": "composer",
    "GOCACHE": "go",
}
_ENVIRONMENT = {"TMPDIR": "/tmp", **{name: f"{_CACHE}/{folder}" for name, folder in _CACHES.items()}}
_NPM_REGISTRY = re.compile(r"^\s*(?:@[\w.-]+:)?registry\s*=\s*https?://[^\s@?]+\s*$", re.MULTILINE)

_working: set[str] = set()
"""The bubblewrap programs that have been seen to work."""
_joining: set[str] = set()
"""Those that have also been seen to work in a session's namespaces."""


@dataclass(frozen=True, slots=True)
class Session:
    """What the commands of one session share, and the gate of the one at hand."""

    folder: folders.SessionFolder
    caches: str
    network: Network
    gate: Gate
    refuse: Callable[[str], None]
    """Is told of something that the command seemed to do, and that was not kept."""


@dataclass(frozen=True, slots=True)
class Sandbox:
    program: str
    workspace: Path
    locations: Locations
    additional_folders: tuple[str, ...] = ()
    """Real paths, which are opened and guarded as the workspace is."""
    shared: tuple[Path, ...] = ()
    session: Session | None = None
    """Without it, a command has no network, and a /tmp that ends with it."""
    read_only: bool = False
    """The workspace cannot be written either, and so needs no placeholders."""

    def sharing(self, folder: Path) -> "Sandbox":
        """The same, with one more folder that both sides can write."""
        return replace(self, shared=(*self.shared, folder))

    @asynccontextmanager
    async def wrap(self, argv: Sequence[str], cwd: str, env: Mapping[str, str]) -> AsyncIterator[Launch]:
        async with AsyncExitStack() as stack:
            root, session = os.path.realpath(self.workspace), self.session
            repository = git.find_repository(root, folders.home(self.locations))
            programs = [*env.get("PATH", "").split(":"), os.path.dirname(argv[0])]
            placeholders = stack.enter_context(ExitStack())
            mounts = self._mounts(root, repository, programs, placeholders)
            options, namespaces, links, ours = [*_ISOLATION], tuple[str, ...](), {}, dict(_ENVIRONMENT)
            if session:
                folders.use(session.folder.path, "tmp")
                for each in (root, *self.additional_folders):
                    _have_git_ignore(f"{each}/.agentls", session, mounts)
                loopback = await stack.enter_async_context(session.network.joined(self.program))
                if problem := await self.try_joining(session.network, loopback):
                    session.gate.tell(f"This sandbox has no network, not even to the session's jobs: {problem}")
                else:
                    way_out = session.network.way_out(loopback, session.gate, argv, cwd, env)
                    ours |= await stack.enter_async_context(way_out)
                    options, namespaces = [*options, "--share-net"], loopback.namespaces
                    if repository and (copy := _copy_config(repository, session, stack)):
                        copy.mount(mounts)
                        links = {copy.config: copy.link}
            if (moved := relocation.around(root)) and moved.mounted:
                mounts.move(moved.copy, moved.origin)
                links = {moved.shown(file): link for file, link in links.items()}
            if session:
                _add_folders(session, mounts, placeholders)
            words = [self.program, *options, *mounts.options(), "--chdir", cwd, "--", *argv]
            yield Launch(words, _overridden(env, ours), namespaces, links)

    async def try_joining(self, network: Network, loopback: Loopback) -> str | None:
        """Why commands cannot share a network here, as with a bubblewrap that is setuid."""
        if loopback.problem or self.program in _joining:
            return loopback.problem
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "file").touch()
            Path(folder, "link").symlink_to("/nowhere")
            argv = [self.program, *_ISOLATION, "--share-net", "--", "/bin/sh", "-c", ":"]
            links = {f"{folder}/file": f"{folder}/link"}
            trial = _Prepared(Launch(argv, {}, loopback.namespaces, links))
            try:
                async with network.processes.spawn(argv, cwd="/", env={}, sandbox=trial) as process:
                    assert process.stdout
                    printed = b"".join([data async for data in process.stdout])
                    if code := await process.wait():
                        return _first_line(printed, code)
            except OSError as error:
                return f"its namespaces cannot be joined ({error.strerror})"
        _joining.add(self.program)
        return None

    def _mounts(self, root: str, repository: Repository | None, programs: Sequence[str], stack: ExitStack) -> Mounts:
        mounts = Mounts()
        mounts.add("--tmpfs", *existing(*PRIVATE))
        private = tuple(f"{path}/" for path in mounts.table)
        roots = {root: repository}
        roots |= {each: git.find_repository(each, folders.home(self.locations)) for each in self.additional_folders}
        for folder in programs:
            # A virtual environment or a tool chain under /tmp must still be there.
            if folder.startswith(private) and not os.path.realpath(folder).startswith(
                tuple(f"{each}/" for each in roots)
            ):
                prefix = (folder := os.path.normpath(folder)).removesuffix("/bin")
                if folder.startswith(private):
                    mounts.add("--ro-bind-try", prefix if prefix.startswith(private) else folder)
        mounts.add("--ro-bind-try", *_SYSTEM_LINKS)
        mounts.add("--ro-bind", *existing(f"{self.locations.config_dir}/skills"))
        hidden = existing(
            self.locations.config_dir,
            self.locations.data_dir,
            os.path.dirname(self.locations.socket),
            *(os.path.expanduser(f"~/{name}") for name in HOME_SECRETS),
        )
        if moved := relocation.around(root):  # it is in the daemon's data, which is hidden
            mounts.add("--ro-bind", moved.copy)
        mounts.add("--bind", *roots)
        for opened in filter(None, roots.values()):
            git.open_up(opened, mounts)
        for path in filter(mounts.shows, sorted(hidden)):
            mounts.pin_above(path)
            mounts.add("hide", path)
        if self.read_only:
            mounts.protect_all()
        else:
            for each in roots:
                hold_placeholder(f"{each}/.agentls", stack)
        # A folder above may link its settings into the workspace.
        names = (".agentls", ".mcp.json", *CLAUDE_SETTINGS)
        settings = (f"{each}/{name}" for top in roots for each in (top, *Path(top).parents) for name in names)
        mounts.protect(*existing(*settings, self.locations.config, f"{self.locations.config_dir}/agents"))
        controlling = [path for each in roots.items() for path in git.controlling(*each, mounts, stack)]
        mounts.protect(*(existing(*map(moved.in_copy, controlling)) if moved else controlling))
        shared = existing(*map(str, self.shared))
        sockets = (path for path in listening_sockets() if os.path.dirname(path) not in shared)
        mounts.add("hide", *filter(mounts.shows, sockets))
        mounts.add("--bind", *shared)
        return mounts


@dataclass(frozen=True, slots=True)
class _Prepared:
    launch: Launch

    @asynccontextmanager
    async def wrap(self, argv: Sequence[str], cwd: str, env: Mapping[str, str]) -> AsyncIterator[Launch]:
        yield self.launch


async def sandbox_for(workspace: Path, locations: Locations, additional_folders: tuple[str, ...] = ()) -> Sandbox | str:
    """The sandbox for a workspace, or why there is none."""
    if not LINUX:
        return "the sandbox needs Linux"
    for root in (os.path.realpath(workspace), *additional_folders):
        if Path.home().resolve().is_relative_to(root) or root in (locations.data_dir, locations.config_dir):
            name = root if root in additional_folders else "the workspace"
            return f"{name} holds your home folder or agentls's own, so a sandbox would protect nothing"
    program = find_program("bwrap", os.environ, workspace, *additional_folders)
    if program is None:
        return "bubblewrap (bwrap) is not installed"
    if problem := await try_out(program):
        return f"bubblewrap does not work here ({problem})"
    return Sandbox(program, workspace, locations, additional_folders)


async def try_out(program: str) -> str | None:
    if program in _working:
        return None
    try:
        with anyio.fail_after(10):
            done = await anyio.run_process([program, *_ISOLATION, "--", "/bin/sh", "-c", ":"], check=False, env={})
    except OSError as error:
        return error.strerror or "it does not answer"
    if done.returncode:
        return _first_line(done.stderr, done.returncode)
    _working.add(program)
    return None


def _first_line(printed: bytes, code: int) -> str:
    return printed.decode(errors="replace").strip().partition("\n")[0][:200] or f"exit code {code}"


def _add_folders(session: Session, mounts: Mounts, stack: ExitStack) -> None:
    folders.use(session.caches, "shared")
    mounts.put("--bind", _CACHE, f"{session.caches}/shared")
    _show_npm_registries(session, mounts)
    if mounts.table.get("/tmp") != ("--tmpfs", "/tmp"):  # it is the workspace, or a link
        return
    mounts.put("--bind", "/tmp", session.folder.tmp)
    # bubblewrap makes the folders that lead to a mount, and must not follow a link that a command left in their place.
    for top in {"/".join(path.split("/")[:3]) for path in mounts.table if path.startswith("/tmp/")}:
        if os.path.exists(top):
            if os.path.islink(place := session.folder.path + top) or (os.path.isfile(place) and os.path.isdir(top)):
                os.unlink(place)
            hold_placeholder(place, stack, folder=os.path.isdir(top))
            mounts.table.setdefault(top, ("--tmpfs", top))


def _have_git_ignore(path: str, session: Session, mounts: Mounts) -> None:
    """`git stash -u` and `git clean -d` remove empty folders, and would fail at a placeholder."""
    if is_placeholder(path):
        if not (file := Path(session.folder.path, "ignored", ".gitignore")).exists():
            file.parent.mkdir(exist_ok=True)
            file.write_text("*\n")
        mounts.put("--ro-bind", path, str(file.parent))


def _show_npm_registries(session: Session, mounts: Mounts) -> None:
    """`~/.npmrc` is hidden for its tokens, but without its registries npm would install other packages."""
    for path in existing(os.path.expanduser("~/.npmrc")):
        with suppress(OSError, AgentlsError):
            lines = _NPM_REGISTRY.findall(decode(read_file(path) or b""))
            text, copy = "".join(f"{line.strip()}\n" for line in lines), Path(session.folder.path, "npmrc")
            if text and not (copy.exists() and copy.read_text() == text):
                copy.write_text(text)
            if text:
                mounts.put("--ro-bind", path, str(copy))


def _copy_config(repository: Repository, session: Session, stack: AsyncExitStack) -> ConfigCopy | None:
    async def finish() -> None:
        with anyio.CancelScope(shield=True):
            if copy.is_changed() and (refusal := await to_thread.run_sync(copy.merge)):
                session.refuse(refusal)

    try:
        copy = ConfigCopy(f"{repository.common}/config", session.folder.path)
    except OSError:
        return None  # it stays read-only
    stack.callback(copy.discard)
    stack.push_async_callback(finish)
    return copy


def _overridden(env: Mapping[str, str], ours: Mapping[str, str]) -> dict[str, str]:
    """npm reads its variables in either case, and prefers its own for a proxy."""
    dropped = {*map(str.lower, ours), "npm_config_proxy", "npm_config_https_proxy"}
    return {**{name: value for name, value in env.items() if name.lower() not in dropped}, **ours}
