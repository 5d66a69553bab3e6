"""The slash commands."""

from agentls.extensions.slash_commands import BUILT_IN, list_commands
from agentls.server.client import Client
from agentls.server.dispatch import handles
from agentls.workspace.workspace import command_env, optional_workspace
from agentls_protocol import methods
from agentls_protocol.base import Items
from agentls_protocol.status import CommandInfo, CommandListParams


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
