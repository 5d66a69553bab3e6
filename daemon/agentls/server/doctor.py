"""What is set up, what is missing and how to mend it. Only a probe sends a request to a provider."""

import json
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

import anyio

from agentls.config.agents import MODEL_ALIASES, agents
from agentls.config.settings import Settings
from agentls.platform import LINUX
from agentls.process.processes import Processes
from agentls.process.programs import find_program, provider_env
from agentls.process.sandbox.bubblewrap import sandbox_for, try_out
from agentls.process.sandbox.network import Network
from agentls.providers.advice import OLLAMA_WINDOW
from agentls.providers.catalogue import Provider, load_model, resolve_provider
from agentls.providers.presets import PRESETS
from agentls.server.client import Client
from agentls.server.inventory import inventory
from agentls.text.listing import first_few
from agentls.tools.unknown_names import unknown_names
from agentls.workspace.language_servers.known import KNOWN, Known
from agentls.workspace.search.globs import parse_glob
from agentls.workspace.search.ignore import Ignores
from agentls_protocol import __version__
from agentls_protocol._locations import Locations
from agentls_protocol.errors import AgentlsError
from agentls_protocol.status import Check, DoctorParams

_LOW_DISK = 200 * 1024 * 1024
_RESTRICTED = "kernel/apparmor_restrict_unprivileged_userns"
_APPARMOR_SIGNS = ("setting up uid map: Permission denied", "RTM_NEWADDR")
_APPARMOR = """\
On Ubuntu, AppArmor blocks bubblewrap until its profile is loaded:
sudo apt install apparmor-profiles
sudo install -m 644 /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/
sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"""


async def examine(client: Client, workspace: Path | None, params: DoctorParams) -> list[Check]:
    config, locations = client.services.config, client.services.locations
    checks = [_ok("daemon", f"Version {__version__}, pid {os.getpid()}. Its log is {locations.log}.")]
    try:
        settings = config.load(workspace)
    except AgentlsError as error:
        checks.append(_error("settings", error.message, "Correct the file. Changes apply at once."))
    else:
        checks += _settings(client, workspace)
        checks += await inventory(client, workspace, settings)
        checks += await _models(client, settings, params, [workspace] if workspace else [])
        checks += _programs(settings, client.env)
        checks += await _language_servers(client, settings, workspace)
    if workspace:
        checks += await anyio.to_thread.run_sync(_ignore_files, os.path.join(workspace, ""), client.env)
    search = _search(client.env, workspace or Path(locations.data_dir))
    cells = "can run" if find_spec("jupyter_client") else "are off. The extra `agentls[cells]` turns them on"
    checks += [search, await _sandbox(client, workspace), _ok("cells", f"Code cells {cells}.")]
    return [*checks, *await _worktrees(client), _store(locations)]


def _check(status: Literal["ok", "warning", "error"], name: str, message: str, fix: str | None = None) -> Check:
    return Check(name=name, status=status, message=message, fix=fix)


_ok, _warning, _error = partial(_check, "ok"), partial(_check, "warning"), partial(_check, "error")


def _settings(client: Client, workspace: Path | None) -> list[Check]:
    config, file = client.services.config, client.services.locations.config
    checks = [_ok("settings", f"Read {file}." if os.path.exists(file) else f"The defaults apply. Yours go in {file}.")]
    if config.trust(workspace).waiting:
        checks.append(_warning("trust", "Some settings are held back.", "Look them over with `agentls trust`."))
    elif workspace:
        checks.append(_ok("trust", "None of this workspace's settings is held back."))
    notices = (*config.inventory(workspace)[1], *unknown_names(config.load(workspace)))
    return checks + [_warning("settings", notice) for notice in notices]


def _ignore_files(folder: str, env: Mapping[str, str]) -> list[Check]:
    files = Ignores.above(folder, folder, env).inside(folder).files
    return [_warning("ignore files", file.problem, "Use wildcards, or name folders.") for file in files if file.problem]


async def _models(client: Client, settings: Settings, params: DoctorParams, folders: list[Path]) -> list[Check]:
    default = params.model or client.services.models.keys.default_model(settings, client.env)
    if default is None:
        variables = ", ".join(
            preset.key_variables[0] for preset in PRESETS.values() if preset.key_variables and not preset.cloud
        )
        fix = f"Run `agentls login`, or export one of {variables}."
        checks = [_error("model", "No model is set up.", fix)]
    else:
        checks = [await _model("model", settings, default)]
    named = {
        name: each.model for name, each in agents(settings).items() if each.model and each.model not in MODEL_ALIASES
    }
    checks += [await _model(f"agent {name}", settings, model) for name, model in named.items()]

    used, needed = [*filter(None, [default]), *named.values()], (default or "").partition("/")[0]
    models = {name: model for name, _, model in (each.partition("/") for each in reversed(used))}
    for name in dict.fromkeys([*(each.partition("/")[0] for each in used), *settings.providers]):
        if name in PRESETS or name in settings.providers:
            check = await _provider(client, settings, name, models.get(name, ""), folders)
            if check.status == "error" and name != needed:
                check.status = "warning"
            checks.append(check)
    if params.probe:
        probes = [await _probe(client, settings, name, folders) for name in dict.fromkeys(used)]
        said = tuple(check.message for check in checks if check.status == "error")
        checks += [probe for probe in probes if not probe.message.endswith(said)]
    return checks


async def _probe(client: Client, settings: Settings, name: str, folders: list[Path]) -> Check:
    models = client.services.models
    try:
        model = await load_model(settings, name)
        provider = models.keys.locate(model.provider, client.env)
        await models.probe(models.as_known(model), provider_env(provider, client.env, *folders))
    except AgentlsError as error:
        return _error("probe", f"{name} failed: {error.message}")
    return _ok("probe", f"{name} answered at {provider.address}, with {models.keys.describe(provider, client.env)}.")


async def _model(label: str, settings: Settings, name: str) -> Check:
    try:
        model = await load_model(settings, name)
    except AgentlsError as error:
        return _error(label, error.message)
    if model.context is None:
        fix = f"Set `context` under {model.table}."
        if model.provider.vendor == "ollama":
            fix = f"{OLLAMA_WINDOW}\n{fix}"
        return _warning(label, f"{name}. Its window is unknown, so history is compacted only once it overflows.", fix)
    return _ok(label, f"{name}, with a window of {model.context:,} tokens{'' if model.tiers else ' and no price'}.")


async def _provider(client: Client, settings: Settings, name: str, model: str, folders: list[Path]) -> Check:
    label = f"provider {name}"
    try:
        provider = client.services.models.keys.locate(resolve_provider(settings, name, model), client.env)
        key = await _key_source(client, provider, folders)
    except AgentlsError as error:
        return _error(label, error.message)
    source = provider.followed or "`base_url`"
    if provider.local and not provider.settings.proxy and not await _listens(provider.base_url):
        return _error(label, f"Nothing answers at {provider.address}.", f"Start the server, or correct {source}.")
    if urlsplit(provider.base_url).path.rstrip("/").endswith(("/chat/completions", "/responses", "/messages")):
        return _error(label, f"Its {source} names an endpoint.", "End it at the version, such as /v1.")
    if key and not provider.local and provider.base_url.startswith("http:"):
        return _warning(label, f"Its key travels to {provider.address} unencrypted.", f"Use an https:// {source}.")
    if hidden := client.services.models.keys.hidden(provider, client.env):
        return _warning(label, hidden, f"Or delete the stored one: `agentls logout {name}`.")
    origin = f" (from {provider.followed})" if provider.followed else ""
    overruled = f" The settings overrule {provider.overruled}." if provider.overruled else ""
    return _ok(label, f"{provider.wire} at {provider.address}{origin}, with {key or 'no key'}.{overruled}")


async def _key_source(client: Client, provider: Provider, folders: list[Path]) -> str | None:
    keys = client.services.models.keys
    source, said = keys.source(provider, client.env), keys.describe(provider, client.env)
    # An observer starts no programs, and a plan's token might need a request.
    if source in ("command", "stored", "cloud") and (client.access == "observe" or provider.preset.plan):
        return f"{said} (not tried)"
    return said if await keys.find(provider, provider_env(provider, client.env, *folders)) else None


async def _listens(base_url: str) -> bool:
    url = urlsplit(base_url)
    with suppress(OSError), anyio.move_on_after(2):
        async with await anyio.connect_tcp(url.hostname or "", url.port or (443 if url.scheme == "https" else 80)):
            return True
    return False


def _programs(settings: Settings, env: Mapping[str, str]) -> list[Check]:
    """A path or a variable is left to the server's own start, which knows the workspace."""
    programs = {name: server.command[0] for name, server in settings.mcp.items() if server.command}
    return [
        _warning(f"mcp {name}", f"`{program}` is not on PATH.", f"Install it, or correct [mcp.{name}].")
        for name, program in programs.items()
        if not {"/", "$"} & set(program) and not shutil.which(program, path=env.get("PATH"))
    ]


async def _language_servers(client: Client, settings: Settings, workspace: Path | None) -> list[Check]:
    folder = workspace or Path(client.services.locations.data_dir)
    checks, covered = [], list[str]()
    for name, server in settings.language_servers.items():
        if not server.enabled:
            continue
        label, program = f"server {name}", os.path.expanduser(server.command[0])
        program = str(folder / server.cwd / program) if "/" in program else program
        covered += server.files
        if found := shutil.which(program, path={**client.env, **server.env}.get("PATH")):
            checks.append(_ok(label, f"Runs {found} for {', '.join(server.files)}."))
        else:
            fix = f"Install it, or correct [language_servers.{name}]."
            checks.append(_warning(label, f"`{server.command[0]}` was not found.", fix))
    for known in KNOWN:
        taken = known.name in settings.language_servers or any(parse_glob(each).match(known.sample) for each in covered)
        if not taken and await _is_installed(client, known, folder):
            covered += known.files
            lines = f"command = {json.dumps(known.command)}\nfiles = {json.dumps(known.files)}"
            message = "Installed, and not set up. With these lines in your settings, it checks the agent's edits:"
            checks.append(_ok(f"server {known.name}", message, f"[language_servers.{known.name}]\n{lines}"))
    return checks


async def _is_installed(client: Client, known: Known, folder: Path) -> bool:
    if not known.version:
        return shutil.which(known.command[0], path=client.env.get("PATH")) is not None
    if client.access != "observe" and (program := find_program(known.command[0], client.env, folder)):
        with suppress(OSError), anyio.move_on_after(5):
            done = await anyio.run_process([program, "--version"], check=False, env=client.env, cwd="/")
            return re.match(known.version, done.stdout.decode(errors="replace")) is not None
    return False


def _search(env: Mapping[str, str], workspace: Path) -> Check:
    if found := find_program("rg", env, workspace):
        return _ok("search", f"Uses {found}.")
    return _warning("search", "There is no `rg`, so a slower search stands in.", "Install ripgrep.")


async def _sandbox(client: Client, workspace: Path | None) -> Check:
    services = client.services
    folder = workspace or Path(services.locations.log).parent
    sandbox = await sandbox_for(folder, services.locations)
    if isinstance(sandbox, str):
        return _warning("sandbox", f"Mode `auto` asks before each command: {sandbox}.", await _cure(folder))
    network = Network(Processes(), services.tasks.start_soon)
    try:
        async with network.joined(sandbox.program) as loopback:
            problem = await sandbox.try_joining(network, loopback)
    finally:
        with anyio.CancelScope(shield=True):
            await network.close()
            await network.processes.close()
    if problem:
        fix = "Let users create nested user namespaces, and use a bubblewrap that is not setuid."
        return _warning("sandbox", f"Commands in mode `auto` have no network, not even to each other: {problem}", fix)
    return _ok("sandbox", "In mode `auto`, commands run under bubblewrap, and reach the hosts that you allow.")


async def _cure(folder: Path) -> str | None:
    if not LINUX:
        return None
    if not (program := find_program("bwrap", os.environ, folder)):
        return f"Install bubblewrap.\n{_APPARMOR}" if _kernel(_RESTRICTED) == "1" else "Install bubblewrap."
    if not (problem := await try_out(program)):
        return "Work in a project's own folder."
    for setting, wanted in (("kernel/unprivileged_userns_clone", 1), ("user/max_user_namespaces", 10000)):
        if _kernel(setting) == "0":
            return f"User namespaces are turned off. Run: sudo sysctl -w {setting.replace('/', '.')}={wanted}"
    if _kernel(_RESTRICTED) == "1" or any(sign in problem for sign in _APPARMOR_SIGNS):
        return _APPARMOR if program == "/usr/bin/bwrap" else f"{_APPARMOR}\nThe profile is for /usr/bin/bwrap alone."
    return "bubblewrap needs user namespaces. In a container, its seccomp or AppArmor profile has to allow them."


def _kernel(setting: str) -> str:
    with suppress(OSError):
        return Path("/proc/sys", setting).read_text().strip()
    return ""


async def _worktrees(client: Client) -> list[Check]:
    folder, store = Path(client.services.locations.data_dir, "worktrees"), client.store
    owners = {each.worktree.id: each for each in reversed(store.worktree_sessions()) if each.worktree}
    if not (names := sorted({*owners, *(each.name for each in folder.glob("wt_*"))})):
        return []
    from agentls.workspace.worktrees import keeping

    sizes = await anyio.to_thread.run_sync(lambda: {name: keeping.disk_use(f"{folder}/{name}") / 1e6 for name in names})
    largest = sorted(owners, key=lambda name: -sizes[name])
    each = first_few([f"{sizes[name]:,.1f} MB for {owners[name].id}" for name in largest], 5)
    total = f"{len(names)} in {folder}, with {sum(sizes.values()):,.1f} MB{each and f': {each}'}."
    checks = [_ok("worktrees", total)]
    for name in names:
        if not (session := owners.get(name)):
            if not keeping.is_marked(f"{folder}/{name}"):
                checks.append(
                    _warning("worktrees", f"No session has {folder}/{name}.", "Take what you need, and delete it.")
                )
        elif session.worktree and not os.path.isdir(session.worktree.path):
            checks.append(
                _warning("worktrees", f"That of {session.id} has been deleted.", f"Run `agentls discard {session.id}`.")
            )
    return checks


def _store(locations: Locations) -> Check:
    files = [Path(locations.database + suffix) for suffix in ("", "-wal")]
    size = sum(file.stat().st_size for file in files if file.exists())
    free = shutil.disk_usage(locations.data_dir).free
    message = f"{locations.database} takes {size / 1e6:.1f} MB, with {free / 1e9:.1f} GB free."
    if free < _LOW_DISK:
        return _warning("store", message, "Free some space: with a full disk no prompt is accepted.")
    return _ok("store", message)
