"""Workspace trust."""

from pathlib import Path

from agentls.server.client import Client
from agentls.server.dispatch import handles
from agentls.workspace.workspace import workspace_path
from agentls_protocol import methods
from agentls_protocol.status import Trust, TrustParams, TrustQuery


@handles(methods.TRUST_GET)
async def get(client: Client, params: TrustQuery) -> Trust:
    return client.services.config.trust(Path(workspace_path(params.workspace)))


@handles(methods.TRUST_SET)
async def set_(client: Client, params: TrustParams) -> Trust:
    return client.services.config.set_trust(Path(workspace_path(params.workspace)), params.digest)
