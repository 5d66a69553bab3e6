"""What is set up: the usable models, the slash commands, and the doctor's checks."""

from contextlib import suppress

from agentls.extensions.slash_commands import BUILT_IN, list_commands
from agentls.providers.catalogue import default_model, load_model, usable_models
from agentls.server import doctor
from agentls.server.client import Client
from agentls.server.dispatch import handles
from agentls.workspace.workspace import command_env, optional_workspace
from agentls_protocol import methods
from agentls_protocol.base import Items, WorkspaceParams
from agentls_protocol.errors import AgentlsError
from agentls_protocol.status import Check, CommandInfo, CommandListParams, ModelInfo


@handles(methods.MODEL_LIST)
async def list_models(client: Client, params: WorkspaceParams) -> Items[ModelInfo]:
    settings = client.services.config.load(optional_workspace(params.workspace))
    env = {**client.services.models.keys.remembered, **client.env}
    default = default_model(settings, env)
    names = [default, *(agent.model for agent in settings.agents.values()), *usable_models(settings, env)]
    items = []
    for name in dict.fromkeys(filter(None, names)):
        with suppress(AgentlsError):  # it is not usable, and the doctor says why
            model = await load_model(settings, name)
            info = ModelInfo(id=model.id, wire=model.provider.wire, default=name == default, context=model.context)
            if price := min(model.tiers, key=lambda tier: tier.above, default=None):
                info.input_price, info.output_price = price.input, price.output
            items.append(info)
    return Items(items=items)


@handles(methods.DAEMON_DOCTOR)
async def examine(client: Client, params: WorkspaceParams) -> Items[Check]:
    return Items(items=await doctor.examine(client, optional_workspace(params.workspace)))


@handles(methods.COMMAND_LIST)
async def command_list(client: Client, params: CommandListParams) -> Items[CommandInfo]:
    services = client.services
    folder = optional_workspace(params.workspace)
    workspace = services.workspaces.get(folder) if folder else None
    env = command_env(services.config.load(folder), client.env)
    # A server runs in the environment of the client that starts it, which is too much power for an observer.
    found = await list_commands(workspace, services.locations.config_dir, env, start_servers=client.access != "observe")
    if params.builtins:
        found += [command for name, command in BUILT_IN.items() if all(own.name != name for own in found)]
    return Items(items=found)
