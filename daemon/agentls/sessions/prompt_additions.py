"""What the user's set-up adds to a prompt: the files that its command mentions, and what its hooks say."""

from collections.abc import Collection, Mapping

from anyio import to_thread

from agentls.extensions import hooks
from agentls.sessions.attachments import AttachmentReader, Resolved
from agentls.sessions.runtime import Runtime
from agentls.workspace.files.mentions import find_mentions
from agentls.workspace.workspace import Workspace
from agentls_protocol.errors import AgentlsError

MAX_FILES = 50
HOOKS = "hooks"
"""The name of the attachment with what they say."""


async def mentioned_files(
    runtime: Runtime, reader: AttachmentReader, text: str, had: Collection[str]
) -> list[Resolved]:
    """One that cannot be attached costs only itself. The model can still ask to read it."""
    mentions = await to_thread.run_sync(find_mentions, text, reader.workspace, (), ())
    wanted = list({text[each.start : each.end]: each.attachment for each in mentions}.items())
    files: dict[str, Resolved] = {}
    for spelling, attachment in wanted[:MAX_FILES]:
        try:
            (file,), _ = await reader.read(attachment)
            files[file[0]] = file
        except AgentlsError as error:
            runtime.notice(f"The command's {spelling} is left out: {error.message}")
    if wanted[MAX_FILES:]:
        runtime.notice(f"Only the first {MAX_FILES} files that the command mentions are attached.")
    return [file for name, file in files.items() if name not in had]


async def from_hooks(runtime: Runtime, workspace: Workspace, env: Mapping[str, str], text: str) -> list[Resolved]:
    store, own = runtime.services.store, workspace.settings().hooks
    if runtime.parent or not (own.prompt or own.session_start):
        return []
    first = not (store.messages.first_prompt(runtime.id) or store.count_waiting(runtime.id))
    said = await hooks.for_prompt(workspace, own, store.session(runtime.id), env, text, runtime.notice, first=first)
    return [(HOOKS, "text/plain", "\n\n".join(said).encode(errors="replace"))] if said else []
