"""Signing in to a ChatGPT plan, by OpenAI's flow for open-source apps.

https://developers.openai.com/siwc/token-sharing-open-source
Each account registers a client of its own at its first sign-in, and keeps that after signing out.
"""

import hashlib
import secrets
import time
import uuid
from base64 import urlsafe_b64encode
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlencode

from pydantic import BaseModel

from agentls.pacing import load
from agentls.providers.catalogue import Provider
from agentls.providers.login.plan_tokens import AGAIN, RESOURCE, Endpoints, Granted, PlanTokens, Tokens
from agentls.providers.login.requests import request, request_models
from agentls.providers.login.secret_store import Env, SecretStore
from agentls_protocol.errors import AgentlsError

ISSUER = "https://auth.openai.com"
PLAN_SCOPE = "chatgpt.tokens.use.direct"
SCOPES = f"openid profile email offline_access resource.invoke {PLAN_SCOPE}"
REGISTRATIONS = "chatgpt registrations"
MAX_ATTEMPTS, ATTEMPT_SECONDS = 16, 900

_FIRST_CLIENT_ID = "dynamic_agent_client"


class Registration(BaseModel):
    issuer: str
    client_id: str
    subject: str | None = None
    """None until a sign-in with this client has come to its end."""
    email: str | None = None
    declined: bool = False
    """The user did not let us use their plan, and would not be asked again by default."""

    @property
    def label(self) -> str:
        """One address may have several workspaces."""
        return f"{self.email or 'an unfinished sign-in'} ({self.client_id[-6:]})"


class _Consent(BaseModel):
    """Someone who keeps their plan to themselves may get no more than this."""

    id_token: str
    scope: str = ""


@dataclass
class _Attempt:
    provider: Provider
    endpoints: Endpoints
    registration: Registration | None
    redirect_uri: str
    verifier: str
    nonce: str
    keyring: bool
    began: float


class ChatGpt:
    """`entry` is the name of a provider's secret in the store."""

    def __init__(self, store: SecretStore) -> None:
        self._store = store
        self._attempts: dict[str, _Attempt] = {}
        self.tokens = PlanTokens(store)

    def registrations(self, provider: Provider) -> list[Registration]:
        """The one that was used last comes first."""
        known = map(Registration.model_validate, self._store.facts(REGISTRATIONS).get("clients", ()))
        return [each for each in known if each.issuer == _issuer(provider)]

    async def begin(
        self, provider: Provider, env: Env, port: int, registration: Registration | None, *, keyring: bool
    ) -> str:
        """The address for the browser."""
        if keyring:
            await self._store.unlock(env)
        issuer = _issuer(provider)
        answer = await request(provider, env, f"{issuer}/.well-known/openid-configuration")
        endpoints = answer.parsed(Endpoints)
        if not all(f"{each}/".startswith(f"{issuer}/") for each in endpoints.model_dump().values() if each):
            raise _failed(f"The sign-in service at {issuer} names an address that is not its own.")
        if "host" not in (facts := self._store.facts(REGISTRATIONS)):
            await self._store.note(REGISTRATIONS, facts := {**facts, "host": uuid.uuid4().urn})
        state, verifier, nonce = (secrets.token_urlsafe(32) for _ in range(3))
        back = f"http://127.0.0.1:{port}/auth/callback"
        self._attempts = dict(list(self._attempts.items())[1 - MAX_ATTEMPTS :])
        self._attempts[state] = _Attempt(provider, endpoints, registration, back, verifier, nonce, keyring, time.time())
        query = {
            "client_id": registration.client_id if registration else _FIRST_CLIENT_ID,
            "agent_name_hint": None if registration else "agentls",
            "ext_agent_host_id": facts["host"],
            "login_hint": registration and registration.email,  # not `id_token_hint`: this address is printed
            "prompt": "consent" if registration and registration.declined else None,
            "response_type": "code",
            "redirect_uri": back,
            "scope": SCOPES,
            "resource": RESOURCE,
            "state": state,
            "nonce": nonce,
            "code_challenge_method": "S256",
            "code_challenge": urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("="),
        }
        return f"{endpoints.authorization_endpoint}?{urlencode({name: each for name, each in query.items() if each})}"

    async def finish(self, entry: str, env: Env, callback_url: str) -> list[str]:
        """An earlier sign-in stays until this one has proved good. Returns what the user should know."""
        attempt, client_id, code = self._read_callback(callback_url)
        provider, endpoints = attempt.provider, attempt.endpoints
        registration = attempt.registration or Registration(issuer=_issuer(provider), client_id=client_id)
        if not attempt.registration:
            await self._keep(registration, first=False)  # or each failed exchange would leave a client behind
        form = {"grant_type": "authorization_code", "client_id": client_id, "code": code, "resource": RESOURCE}
        form |= {"code_verifier": attempt.verifier, "redirect_uri": attempt.redirect_uri}
        answer = await request(provider, env, endpoints.token_endpoint, form=form)
        if answer.code == "invalid_grant":
            raise _failed("OpenAI refused the sign-in: it took too long, or the account has no Plus or Pro plan.")
        consent = answer.parsed(_Consent)
        claims = await _verified(consent.id_token, attempt, client_id, env)
        if registration.subject not in (None, claims["sub"]):
            raise _failed(f"That is not the account of {registration.label}.", how="with --new-account to use another")
        allowed = PLAN_SCOPE in consent.scope.split() and bool(answer.json.get("refresh_token"))
        found = {"subject": claims["sub"], "email": str(claims.get("email") or "") or None, "declined": not allowed}
        await self._keep(registration := registration.model_copy(update=found), first=allowed)
        if not allowed:
            raise _failed("You signed in, but did not let agentls use your plan.", how="again, and allow that")
        tokens, notes = Tokens.of(answer.parsed(Granted), endpoints, client_id), []
        try:
            models = await _models(provider, env, tokens.access_token)
        except AgentlsError as error:
            models, notes = [], [f"The plan's models could not be listed. {error.message}"]
        facts = {"account": registration.label, "models": models}
        left = await self.tokens.begin(entry, provider, env, tokens, facts, keyring=attempt.keyring)
        return [*notes, left] if left else notes

    def _read_callback(self, url: str) -> tuple[_Attempt, str, str]:
        """The attempt that it answers, the client and the code."""
        query = dict(parse_qsl(url.partition("?")[2].partition("#")[0]))
        attempt = self._attempts.pop(query.get("state", ""), None)
        if not attempt or time.time() - attempt.began > ATTEMPT_SECONDS:
            raise _failed("That address belongs to no sign-in that is under way.")
        if error := query.get("error"):
            reason = query.get("error_description", error)[:300].rstrip(".")
            raise _failed("The sign-in was refused." if error == "access_denied" else f"OpenAI says: {reason}.")
        expected = attempt.registration and attempt.registration.client_id
        client_id = query.get("client_id") or expected
        if not query.get("code") or client_id in (None, _FIRST_CLIENT_ID) or expected not in (None, client_id):
            raise _failed("The address lacks its `code`, or the `client_id` of this sign-in.")
        return attempt, str(client_id), query["code"]

    async def _keep(self, registration: Registration, *, first: bool) -> None:
        facts, own = self._store.facts(REGISTRATIONS), [registration.model_dump()]
        others = [each for each in facts.get("clients", ()) if each["client_id"] != registration.client_id]
        await self._store.note(REGISTRATIONS, {**facts, "clients": own + others if first else others + own})


def _issuer(provider: Provider) -> str:
    return (provider.settings.issuer or ISSUER).rstrip("/")


def _failed(why: str, *, how: str = "again") -> AgentlsError:
    return AgentlsError("login.failed", f"{why} {AGAIN} {how}.")


async def _verified(id_token: str, attempt: _Attempt, client_id: str, env: Env) -> dict[str, Any]:
    await load("jwt")
    import jwt

    keys = await request(attempt.provider, env, attempt.endpoints.jwks_uri)
    if keys.status != 200:
        raise keys.failure()
    try:
        claims = jwt.decode(
            id_token,
            jwt.PyJWKSet.from_dict(keys.json)[jwt.get_unverified_header(id_token)["kid"]].key,
            algorithms=["RS256"],
            audience=client_id,
            issuer=attempt.endpoints.issuer,
            options={"require": ["exp", "sub"]},
            leeway=300,
        )
    except (jwt.PyJWTError, KeyError, TypeError) as error:
        clock = isinstance(error, jwt.ExpiredSignatureError | jwt.ImmatureSignatureError)
        why = "is this machine's clock right?" if clock else f"{str(error).rstrip('.')}."
        raise _failed(f"OpenAI's proof of who signed in does not hold: {why}") from None
    if claims.get("nonce") != attempt.nonce or claims.get("azp", client_id) != client_id:
        raise _failed("OpenAI's proof of who signed in is for another sign-in.")
    return claims


async def _models(provider: Provider, env: Env, token: str) -> list[str]:
    answer = await request_models(provider, env, token)
    with suppress(KeyError, TypeError, AttributeError):
        return [str(each["slug"]) for each in answer.json["models"] if each.get("visibility") == "list"]
    raise answer.failure()
