"""Workspace trust."""

import os
from pathlib import Path

from agentls.server.client import Client
from agentls.server.dispatch import handles
from agentls_protocol import methods
from agentls_protocol.errors import AgentlsError
from agentls_protocol.status import Trust, TrustParams, TrustQuery


@handles(methods.TRUST_GET)
async def get(client: Client, params: TrustQuery) -> Trust:
    return client.services.config.trust(_folder(params.workspace))


@handles(methods.TRUST_SET)
async def set_(client: Client, params: TrustParams) -> Trust:
    return client.services.config.set_trust(_folder(params.workspace), params.digest)


def _folder(workspace: str) -> Path:
    if not os.path.isabs(workspace) or not os.path.isdir(workspace):
        raise AgentlsError("workspace.invalid", f"The workspace must be the absolute path of a folder: {workspace!r}.")
    return Path(workspace).resolve()
