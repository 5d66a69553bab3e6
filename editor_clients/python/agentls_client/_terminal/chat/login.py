"""Signing in from the chat, which lends the terminal to `agentls login` or `agentls mcp login`."""

from agentls_client._terminal.chat.chat import Chat
from agentls_client._terminal.chat.menu import Choice
from agentls_client._terminal.chat.shell import with_the_terminal
from agentls_client._terminal.command import own_command
from agentls_client._terminal.figures import count
from agentls_client._terminal.sanitize import one_line
from agentls_protocol import methods
from agentls_protocol.errors import AgentlsError
from agentls_protocol.mcp import McpListParams, McpServerParams, McpStatus


async def log_in(chat: Chat, provider: str = "") -> None:
    """A turn that failed for want of a key then goes on."""
    error = chat.session.error if chat.session and not chat.busy else None
    failed = error if error and any(each.action == "set-key" for each in error.remedies or ()) else None
    words = provider.split() or ([failed.provider] if failed and failed.provider else [])
    if await _signed_in(chat, *words) and failed:
        await chat.resume()


async def before_a_prompt(chat: Chat) -> None:
    """With no model, the user signs in first. If they do not, the error puts the prompt back in the composer."""
    if _lacks_model(chat):
        await chat.load_defaults()  # they may have signed in elsewhere
    if _lacks_model(chat) and not await _signed_in(chat):
        raise AgentlsError("model.none", "No model is set up, so your message was not sent.")


async def mcp_servers(chat: Chat) -> None:
    servers = (await chat.client.request(methods.MCP_LIST, McpListParams(workspace=chat.workspace))).items
    if not servers:
        return chat.say("No MCP server is set up here.")
    server = await chat.pick("MCP servers", [Choice(each, one_line(each.name), _described(each)) for each in servers])
    if server.logged_in and server.state != "needs-login":
        if await chat.confirm(f"Sign out of {server.name}?"):
            await chat.client.request(methods.MCP_LOGOUT, McpServerParams(workspace=chat.workspace, name=server.name))
            chat.say(f"Signed out of {server.name}.")
    elif server.can_log_in:
        await _lend_terminal(chat, "mcp", "login", "--", server.name)
    else:
        chat.say(server.problem or f"{server.name} needs no sign-in.")
    return None


def _described(server: McpStatus) -> str:
    state = "needs a sign-in" if server.state == "needs-login" else server.state
    facts = [state, server.tools and count(server.tools, "tool"), server.problem or (server.logged_in and "signed in")]
    return one_line(" · ".join(fact for fact in facts if fact))


def _lacks_model(chat: Chat) -> bool:
    """Another agent than the usual one may name a model of its own."""
    usual = chat.defaults
    return usual is not None and chat.setting("agent") == usual.agent and not (chat.setting("model") or usual.model)


async def _signed_in(chat: Chat, *arguments: str) -> bool:
    code = await _lend_terminal(chat, "login", *arguments)
    await chat.load_defaults()
    return code == 0


async def _lend_terminal(chat: Chat, *arguments: str) -> int:
    """In the user's folder, since a worktree has no settings of its own."""
    chat.window.hold()  # Ctrl-C is for the command alone
    return await with_the_terminal(chat, own_command(*arguments), chat.workspace)
