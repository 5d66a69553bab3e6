"""The small requests of signing in, by the same route as a provider's others."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import urlsplit

import anyio
import httpx2
from pydantic import BaseModel, ValidationError

from agentls.providers.catalogue import Provider
from agentls.providers.endpoints import with_path
from agentls.providers.login.secret_store import Env
from agentls.providers.transport import Route, reason, unreachable
from agentls.providers.types import FailureKind, ProviderError
from agentls.providers.web import UNREACHABLE, Bounded, open_transport
from agentls_protocol import __version__

TIMEOUT = 30

T = TypeVar("T", bound=BaseModel)


@dataclass(frozen=True)
class Answer:
    host: str
    status: int
    json: dict[str, Any]

    @property
    def code(self) -> str | None:
        """OAuth's errors are a word, and OpenAI's own are an object."""
        error = self.json.get("error")
        code = error.get("code") if isinstance(error, dict) else error
        return code[:100] if isinstance(code, str) else None

    def parsed(self, shape: type[T]) -> T:
        with suppress(ValidationError):
            if self.status == 200:
                return shape.model_validate(self.json)
        raise self.failure()

    def failure(self) -> ProviderError:
        """It quotes no more than the code, since the rest may hold a token."""
        kind: FailureKind = "server" if self.status >= 500 or self.status == 200 else "forbidden"
        said = "something that cannot be read" if self.status == 200 else f"{self.status} {self.code or ''}".strip()
        return ProviderError("rate-limit" if self.status == 429 else kind, f"{self.host} answered {said}.")


async def request_models(provider: Provider, env: Env, key: str | None) -> Answer:
    headers = {**({"authorization": f"Bearer {key}"} if key else {}), **provider.headers}
    return await request(provider, env, with_path(provider.base_url, "/models"), headers=headers)


async def request(
    provider: Provider, env: Env, url: str, *, form: dict[str, str] | None = None, headers: Env | None = None
) -> Answer:
    """With a `form` it is a POST. Redirects are not followed."""
    headers = {"user-agent": f"agentls/{__version__}", **(headers or {})}
    host = urlsplit(url).netloc.rpartition("@")[2]
    try:
        transport = await open_transport(route := Route.to(url, env, provider.settings.proxy))
        with anyio.fail_after(TIMEOUT):
            async with httpx2.AsyncClient(transport=Bounded(transport), timeout=None, trust_env=False) as client:
                response = await client.request("POST" if form else "GET", url, data=form, headers=headers)
    except TimeoutError:
        raise ProviderError("timeout", f"{host} did not answer within {TIMEOUT} s.") from None
    except UNREACHABLE as error:
        raise unreachable(host, route, error) from None
    except httpx2.HTTPError as error:
        raise ProviderError("transport", f"Cannot reach {host}: {reason(error)}.") from None
    except (ValueError, httpx2.InvalidURL) as error:
        raise ProviderError("no-route", f"Cannot reach {host}: {error}") from None
    body = None
    with suppress(ValueError, RecursionError):
        body = json.loads(response.content)
    return Answer(host, response.status_code, body if isinstance(body, dict) else {})
