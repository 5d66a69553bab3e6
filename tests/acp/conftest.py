import anyio
import pytest

from tests.acp.editor import AcpClient


@pytest.fixture
async def launch(agentls):
    """Starts an editor with these capabilities."""
    clients = []

    async def start(**capabilities):
        process = await anyio.open_process([agentls.command, "acp"], env=agentls.env, stderr=None)
        clients.append(client := AcpClient(process, agentls.workspace))
        client.hello = await client.call("initialize", protocolVersion=1, clientCapabilities=capabilities)
        return client

    yield start
    for client in clients:
        await client.process.aclose()


@pytest.fixture
async def editor(launch):
    client = await launch()
    client.opened = await client.open()
    return client
