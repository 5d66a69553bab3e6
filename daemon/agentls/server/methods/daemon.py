"""The daemon itself."""

import os
from importlib.resources import files
from typing import Any

from pydantic import RootModel

from agentls.config.agents import agents
from agentls.server.client import Client
from agentls.server.dispatch import handles
from agentls.store.verify import verify
from agentls.workspace.workspace import optional_workspace
from agentls_protocol import __version__, methods
from agentls_protocol.base import Empty, Items, Params, WorkspaceParams
from agentls_protocol.errors import AgentlsError
from agentls_protocol.status import AgentInfo, DaemonStatus, StopParams


@handles(methods.DAEMON_STATUS)
async def status(client: Client, params: Params) -> DaemonStatus:
    locations = client.services.locations
    return DaemonStatus(
        pid=os.getpid(),
        version=__version__,
        socket=locations.socket,
        database=locations.database,
        log=locations.log,
        config=locations.config,
        clients=len(client.daemon.clients),
        running=client.sessions.running,
    )


@handles(methods.DAEMON_STOP)
async def stop(client: Client, params: StopParams) -> Empty:
    if client.sessions.busy() and not params.force:
        raise AgentlsError("daemon.busy", "Sessions or their jobs are at work. Wait for them, or stop with `force`.")
    client.daemon.stop()
    return Empty()


@handles(methods.DAEMON_VERIFY)
async def verify_store(client: Client, params: Params) -> Items[str]:
    return Items[str](items=await verify(client.services.store))


@handles(methods.AGENT_LIST)
async def list_agents(client: Client, params: WorkspaceParams) -> Items[AgentInfo]:
    settings = client.services.config.load(optional_workspace(params.workspace))
    known = agents(settings).items()
    return Items[AgentInfo](items=[AgentInfo(name=name, description=agent.description or "") for name, agent in known])


@handles(methods.RPC_DISCOVER)
async def discover(client: Client, params: Params) -> RootModel[dict[str, Any]]:
    return RootModel[dict[str, Any]].model_validate_json((files("agentls_protocol") / "openrpc.json").read_bytes())
