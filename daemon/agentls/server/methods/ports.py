"""Letting the user's machine reach a server in a session's sandbox."""

from agentls.server.client import Client
from agentls.server.dispatch import handles
from agentls.workspace.sandboxes import SessionNetwork
from agentls_protocol import methods
from agentls_protocol.base import Items, SessionParams
from agentls_protocol.errors import AgentlsError
from agentls_protocol.ports import Port, PortParams


@handles(methods.PORT_LIST)
async def list_ports(client: Client, params: SessionParams) -> Items[Port]:
    if not (network := _network(client, params)):
        return Items(items=[])
    servers = await network.servers()
    ports = sorted(servers.union(network.published))
    return Items(items=[Port(port=port, listening=port in servers, url=network.published.get(port)) for port in ports])


@handles(methods.PORT_PUBLISH)
async def publish(client: Client, params: PortParams) -> Port:
    return Port(port=params.port, listening=True, url=await publish_port(client, params))


async def publish_port(client: Client, params: PortParams) -> str:
    network, port = _network(client, params), params.port
    servers = await network.servers() if network else set()
    if not network or port not in servers:
        others = f" These do: {', '.join(map(str, sorted(servers)[:10]))}." if servers else ""
        raise AgentlsError("port.not-found", f"No port {port} listens in this session's sandbox.{others}")
    try:
        return await network.publish(port)
    except OSError as error:
        raise AgentlsError("port.unavailable", f"Port {port} cannot be published: {error.strerror}.") from None


@handles(methods.PORT_UNPUBLISH)
async def unpublish(client: Client, params: PortParams) -> None:
    if not (network := _network(client, params)) or params.port not in network.published:
        raise AgentlsError("port.not-found", f"Port {params.port} of this session's sandbox is not published.")
    await network.unpublish(params.port)


def _network(client: Client, params: SessionParams) -> SessionNetwork | None:
    resources = client.sessions.get(params.session_id).root.resources
    return next((each for each in resources if isinstance(each, SessionNetwork)), None)
