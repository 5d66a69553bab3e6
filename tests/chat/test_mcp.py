import pytest

from tests.editors.browser import browser_at
from tests.extensions.servers import add_server, guarded_server

pytestmark = pytest.mark.agentls(in_process=True)


async def test_a_server_is_signed_in_to_and_out_of(agentls, start, tmp_path):
    async with guarded_server() as origin:
        add_server(agentls, "vault", url=f"{origin}/mcp", wait=60)
        chat = await start("/mcp", env={"BROWSER": browser_at(tmp_path / "browser")}, until="needs a sign-in")
        await chat.press("Enter")
        await chat.until("Signed in to vault.")
        await chat.until(" mode")

        await chat.say("/mcp")
        await chat.until(" · signed in")
        await chat.say("\ry")
        await chat.until("Signed out of vault.")
        [server] = (await agentls.client.call("mcp.list", workspace=str(agentls.workspace)))["items"]
        assert server["state"] == "needs-login"
