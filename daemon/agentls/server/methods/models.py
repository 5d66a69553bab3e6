"""What is set up: the usable models, and the doctor's checks."""

from contextlib import suppress

from agentls.providers.catalogue import default_model, resolve_model, usable_models, warm_catalogue
from agentls.server import doctor
from agentls.server.client import Client
from agentls.server.dispatch import handles
from agentls.workspace.workspace import optional_workspace
from agentls_protocol import methods
from agentls_protocol.base import Items, WorkspaceParams
from agentls_protocol.errors import AgentlsError
from agentls_protocol.status import Check, ModelInfo


@handles(methods.MODEL_LIST)
async def list_models(client: Client, params: WorkspaceParams) -> Items[ModelInfo]:
    settings = client.services.config.load(optional_workspace(params.workspace))
    env = {**client.services.models.keys.remembered, **client.env}
    default = default_model(settings, env)
    names = [default, *(agent.model for agent in settings.agents.values()), *usable_models(settings, env)]
    items = []
    for name in dict.fromkeys(filter(None, names)):
        with suppress(AgentlsError):  # it is not usable, and the doctor says why
            await warm_catalogue(settings, name)
            model = resolve_model(settings, name)
            info = ModelInfo(id=model.id, wire=model.provider.wire, default=name == default, context=model.context)
            if price := min(model.tiers, key=lambda tier: tier.above, default=None):
                info.input_price, info.output_price = price.input, price.output
            items.append(info)
    return Items(items=items)


@handles(methods.DAEMON_DOCTOR)
async def examine(client: Client, params: WorkspaceParams) -> Items[Check]:
    return Items(items=await doctor.examine(client, optional_workspace(params.workspace)))
