"""Listing the providers, and signing in to them."""

from typing import TYPE_CHECKING

from agentls.pacing import load
from agentls.server.client import Client
from agentls.server.dispatch import handles
from agentls_protocol import methods, providers
from agentls_protocol.base import Items, WorkspaceParams

if TYPE_CHECKING:
    from agentls.server.login import SignIn
    from agentls.server.provider_list import ProviderList


@handles(methods.PROVIDER_LIST)
async def list_providers(client: Client, params: WorkspaceParams) -> Items[providers.ProviderInfo]:
    return Items(items=await (await _providers(client, params)).listed())


@handles(methods.PROVIDER_MODELS)
async def list_models(client: Client, params: providers.ProviderParams) -> Items[str]:
    return Items(items=await (await _providers(client, params)).served_models(params.provider))


@handles(methods.PROVIDER_LOGIN)
async def log_in(client: Client, params: providers.LoginParams) -> providers.LoggedIn:
    return await (await _sign_in(client, params)).log_in(params)


@handles(methods.PROVIDER_BEGIN_LOGIN)
async def begin_login(client: Client, params: providers.BeginLoginParams) -> providers.LoginPage:
    return providers.LoginPage(url=await (await _sign_in(client, params)).begin(params))


@handles(methods.PROVIDER_FINISH_LOGIN)
async def finish_login(client: Client, params: providers.FinishLoginParams) -> providers.LoggedIn:
    return await (await _sign_in(client, params)).finish(params)


@handles(methods.PROVIDER_LOGOUT)
async def log_out(client: Client, params: providers.ProviderParams) -> providers.LoggedOut:
    return await (await _sign_in(client, params)).log_out(params.provider)


async def _providers(client: Client, params: WorkspaceParams) -> "ProviderList":
    await load("agentls.server.provider_list")
    from agentls.server.provider_list import ProviderList

    return ProviderList(client, params.workspace)


async def _sign_in(client: Client, params: WorkspaceParams) -> "SignIn":
    await load("agentls.server.login")
    from agentls.server.login import SignIn

    return SignIn(client, params.workspace)
