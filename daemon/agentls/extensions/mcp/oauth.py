"""Signing in to a remote server. The `mcp` package does OAuth; ours are the settings, the route and the messages."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import anyio
import httpx2
from mcp.client import oauth

from agentls.config.settings import McpOAuth
from agentls.errors import causes
from agentls.extensions.mcp.variables import Variables
from agentls.providers.login.secret_store import Env, SecretStore, secret_store
from agentls.providers.transport import Route, reason
from agentls.providers.web import open_transport
from agentls_protocol._locations import Locations
from agentls_protocol.errors import AgentlsError

_USER = "local"
_PENDING = oauth.InMemoryOAuthStore()
"""The sign-ins that are under way."""


class Login:
    """The tokens for one address, which all workspaces share."""

    def __init__(self, url: str, settings: McpOAuth, variables: Variables, locations: Locations) -> None:
        self.url = url
        self._settings, self._variables = settings, variables
        self._issuer = settings.issuer and variables.expand(settings.issuer)
        app = partial(
            oauth.OAuthApp,
            "agentls",
            store=_Store(secret_store(locations.secrets), variables.env),
            http_client_factory=lambda: httpx2.AsyncClient(transport=_ByAddress(variables)),
        )
        self._unconfigured = app().auth(url, user_id=_USER)
        self.auth = app(server_settings=self._server_settings).auth(url, user_id=_USER)

    async def begin(self, port: int, refusal: oauth.AuthorizationRequiredError | None) -> tuple[str, str]:
        """The address for the browser, and the one that it comes back to. `refusal` may name further scopes."""
        back = self._settings.redirect_uri or f"http://127.0.0.1:{port}/{{issuer_hash}}/callback"
        with self._explained():
            request = await self.auth.start_authorization(
                refusal.challenge if refusal else None, session_id=_USER, redirect_uri=back
            )
        return request.url, httpx2.URL(request.url).params["redirect_uri"]

    async def finish(self, callback_url: str) -> None:
        with self._explained():
            await self.auth.finish_authorization(callback_url, session_id=_USER)

    async def end(self) -> None:
        with self._explained():
            await self.auth.delete_tokens()

    async def is_stored(self) -> bool:
        with self._explained():
            return await self._unconfigured.get_tokens() is not None

    async def _server_settings(self, _: oauth.AuthContext) -> oauth.ServerSettings:
        settings, client = self._settings, None
        if settings.client_id:
            self._issuer = self._issuer or (await self._unconfigured.discover()).authorization_server.issuer
            secret = self._variables.expand_secrets({"": settings.client_secret or ""})[""]
            client_id = self._variables.expand(settings.client_id)
            client = oauth.RegisteredClient(issuer=self._issuer, client_id=client_id, client_secret=secret or None)
        return oauth.ServerSettings(
            client=client,
            issuer=self._issuer,
            scopes=settings.scopes,
            allow_fixed_redirect_uri=settings.redirect_uri is not None,
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except oauth.PreRegistrationRequiredError as error:
            advice = (
                f"{error.issuer} lets no program register by itself. Register agentls there, with a redirect URI such "
                "as http://127.0.0.1:8976/callback, and give the server `oauth.client_id` and `oauth.redirect_uri`."
            )
            raise AgentlsError("mcp.login-failed", advice) from None
        except (oauth.OAuthError, ValueError) as error:
            details = (error, getattr(error, "description", None), error.__cause__ and reason(error.__cause__))
            said = ": ".join(dict.fromkeys(str(each).rstrip(".")[:500] for each in details if each))
            raise AgentlsError("mcp.login-failed", self._variables.hide(f"{said}.")) from None


def asks_for_login(error: BaseException | None) -> oauth.AuthorizationRequiredError | None:
    return next((each for each in causes(error) if isinstance(each, oauth.AuthorizationRequiredError)), None)


class _Store:
    """The `mcp` package's `OAuthStore`, on our own."""

    def __init__(self, secrets: SecretStore, env: Env) -> None:
        self._secrets, self._env = secrets, env

    async def get(self, key: oauth.StoreKey, /) -> str | None:
        if key.kind == "pending_authorization":
            return await _PENDING.get(key)
        expires = self._secrets.facts(f"mcp/{key}").get("expires")
        return None if expires and expires <= time.time() else await self._secrets.get(f"mcp/{key}", self._env)

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        if key.kind == "pending_authorization":
            return await _PENDING.compare_and_set(key, expected, value, ttl)
        secrets, name, facts = self._secrets, f"mcp/{key}", {"expires": time.time() + ttl} if ttl else {}
        async with secrets.updating:
            if await self.get(key) != expected:
                return False
            with anyio.CancelScope(shield=True):  # the value may be the only refresh token that still works
                if value is None:
                    await secrets.delete(name, self._env)
                elif expected is None:
                    await secrets.put(name, value, self._env, facts)
                else:
                    await secrets.replace(name, value, self._env)
                    await secrets.note(name, facts)
            return True


class _ByAddress(httpx2.AsyncBaseTransport):
    """The authorization server may need another proxy, or TLS where the MCP server has none."""

    def __init__(self, variables: Variables) -> None:
        self._env = variables.env
        self._opened: list[httpx2.AsyncHTTPTransport] = []

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        self._opened.append(transport := await open_transport(Route.to(str(request.url), self._env)))
        return await transport.handle_async_request(request)

    async def aclose(self) -> None:
        for transport in self._opened:
            await transport.aclose()
