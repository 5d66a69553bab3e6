"""The slash commands."""

from agentls.extensions.slash_commands import BUILT_IN, list_commands
from agentls.server.client import Client
from agentls.server.dispatch import handles
from agentls.sessions.operations import optional_workspace
from agentls_protocol import methods
from agentls_protocol.base import Items
from agentls_protocol.status import CommandInfo, CommandListParams


@handles(methods.COMMAND_LIST)
async def command_list(client: Client, params: CommandListParams) -> Items[CommandInfo]:
    services = client.services
    workspace = optional_workspace(params.workspace)
    env = services.command_env(services.config.load(workspace), client.env)
    # A server runs in the environment of the client that starts it, which is too much power for an observer.
    found = await list_commands(services, workspace, env, start_servers=client.access != "observe")
    if params.builtins:
        found += [command for name, command in BUILT_IN.items() if all(own.name != name for own in found)]
    return Items(items=found)
