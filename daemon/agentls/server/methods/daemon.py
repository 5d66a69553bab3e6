"""The daemon itself, and what is set up: models, agents and slash commands."""

import os
from contextlib import suppress
from importlib.resources import files
from typing import Any

from pydantic import RootModel

from agentls import installation
from agentls.config.agents import agents
from agentls.extensions.slash_commands import BUILT_IN, list_commands
from agentls.providers.catalogue import load_model
from agentls.providers.families import LEVELS
from agentls.server.client import Client
from agentls.server.dispatch import handles
from agentls.store.verify import verify
from agentls.workspace.language_servers.pool import LanguageServers
from agentls.workspace.workspace import command_env, optional_workspace
from agentls_protocol import __version__, methods, status
from agentls_protocol.base import Items, Params, WorkspaceParams
from agentls_protocol.errors import AgentlsError

_EFFORTS = {
    "none": "No thinking",
    "minimal": "Hardly any thinking",
    "low": "Quick and cheap",
    "medium": "For everyday work",
    "high": "For hard problems",
    "xhigh": "For long and hard work; slower, and costs more",
    "max": "The most that the model can do",
}


@handles(methods.DAEMON_STATUS)
async def get_status(client: Client, params: Params) -> status.DaemonStatus:
    locations = client.services.locations
    return status.DaemonStatus(
        pid=os.getpid(),
        version=__version__,
        socket=locations.socket,
        database=locations.database,
        log=locations.log,
        config=locations.config,
        clients=len(client.daemon.clients),
        running=client.sessions.running,
        jobs=sum(job.info.running for job in client.sessions.jobs()),
        outdated=installation.change(),
        language_servers=[
            server for workspace in client.services.workspaces for server in LanguageServers.of(workspace).running()
        ],
    )


@handles(methods.DAEMON_STOP)
async def stop(client: Client, params: status.StopParams) -> None:
    if client.sessions.busy() and not params.force:
        raise AgentlsError("daemon.busy", "Sessions or their jobs are at work. Wait for them, or stop with `force`.")
    client.daemon.stopping.set()


@handles(methods.DAEMON_VERIFY)
async def verify_store(client: Client, params: Params) -> Items[str]:
    return Items(items=await verify(client.store))


@handles(methods.AGENT_LIST)
async def list_agents(client: Client, params: WorkspaceParams) -> Items[status.AgentInfo]:
    known = agents(client.services.config.load(optional_workspace(params.workspace))).items()
    return Items(items=[status.AgentInfo(name=name, description=agent.description or "") for name, agent in known])


@handles(methods.RPC_DISCOVER)
async def discover(client: Client, params: Params) -> RootModel[dict[str, Any]]:
    return RootModel[dict[str, Any]].model_validate_json((files("agentls_protocol") / "openrpc.json").read_bytes())


@handles(methods.MODEL_LIST)
async def list_models(client: Client, params: WorkspaceParams) -> Items[status.ModelInfo]:
    settings = client.services.config.load(optional_workspace(params.workspace))
    keys = client.services.models.keys
    default = keys.default_model(settings, client.env)
    names = [default, *(agent.model for agent in settings.agents.values()), *keys.usable_models(settings, client.env)]
    items = []
    for name in dict.fromkeys(filter(None, names)):
        with suppress(AgentlsError):  # it is not usable, and the doctor says why
            model = await load_model(settings, name)
            wire = model.provider.wire
            info = status.ModelInfo(id=model.id, wire=wire, default=name == default, context=model.context)
            if price := min(model.tiers, key=lambda tier: tier.above, default=None):
                info.input_price, info.output_price = price.input, price.output
            items.append(info)
    return Items(items=items)


@handles(methods.EFFORT_LIST)
async def list_efforts(client: Client, params: status.EffortListParams) -> Items[status.EffortInfo]:
    levels, usual = LEVELS, "As the model's settings say"
    if params.model:
        settings = client.services.config.load(optional_workspace(params.workspace))
        model = client.services.models.as_known(await load_model(settings, params.model))
        levels = model.efforts
        usual = f"As the settings say: {model.effort}" if model.effort else "The provider's choice"
        usual = usual if levels else "This model has no levels"
    described = {"default": usual} | {name: text for name, text in _EFFORTS.items() if name in levels}
    return Items(items=[status.EffortInfo(name=name, description=text) for name, text in described.items()])


@handles(methods.DAEMON_DOCTOR)
async def examine(client: Client, params: status.DoctorParams) -> Items[status.Check]:
    installation.check()
    from agentls.server import doctor

    if params.probe:
        client.require("prompt", "daemon.doctor with `probe`")
    return Items(items=await doctor.examine(client, optional_workspace(params.workspace), params))


@handles(methods.COMMAND_LIST)
async def command_list(client: Client, params: status.CommandListParams) -> Items[status.CommandInfo]:
    services = client.services
    folder = optional_workspace(params.workspace)
    workspace = services.workspaces.get(folder) if folder else None
    env = command_env(services.config.load(folder), client.env)
    # A server runs in the environment of the client that starts it, which is too much power for an observer.
    found = await list_commands(workspace, services.locations.config_dir, env, start_servers=client.access != "observe")
    if params.builtins:
        found += [command for name, command in BUILT_IN.items() if all(own.name != name for own in found)]
    return Items(items=found)
