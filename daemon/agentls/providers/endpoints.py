"""Where a provider is for one client: at a gateway that its environment names, or in a cloud's region."""

import re
from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import urlsplit

from agentls.config.settings import is_address, sendable
from agentls.providers.catalogue import Provider, address_of
from agentls.providers.presets import EVERY_PRESET, PRESETS

VARIABLES = frozenset(
    name
    for preset in EVERY_PRESET
    for names in (preset.address_variables, preset.header_variables, *preset.places.values())
    for name in names
)
"""All that `locate` reads."""

_SHAPES = {"region": r"[a-z0-9-]{1,63}", "project": r"\w[\w.:-]{0,127}", "resource": r"[a-zA-Z0-9-]{1,64}"}


class _Unusable(Exception):
    pass


def locate(provider: Provider, env: Mapping[str, str]) -> Provider:
    """The settings come before the environment. What stands in the way becomes the provider's `problem`."""
    provider = provider.unlocated or provider
    if not provider.is_preset or provider.preset.plan:
        return provider
    said = {name: value for name in env.keys() & VARIABLES if (value := env[name].strip())}
    if not (said or provider.preset.cloud or provider.settings.base_url):
        return provider
    try:
        return _located(provider, said)
    except _Unusable as error:
        return replace(provider, unlocated=provider, public=False, problem=str(error))


def key_headers(provider: Provider, key: str | None, is_gateway_token: bool) -> dict[str, str] | None:
    """How the key is sent, where that is not as the wire has it."""
    if not (key and provider.is_preset):
        return None
    if provider.name == "foundry" and not key.startswith("eyJ"):  # Entra's tokens are JWTs
        return {"x-api-key": key, "api-key": key}
    if provider.name == "vertex" and key.startswith(("AIza", "AQ.")):
        return {"x-goog-api-key": key}
    if provider.preset.cloud or is_gateway_token:
        return {"authorization": f"Bearer {key}"}
    return None


def _located(provider: Provider, env: dict[str, str]) -> Provider:
    own, preset = provider.settings, provider.preset
    variable = next((name for name in preset.address_variables if name in env), None)
    theirs = _named_address(variable, env[variable], preset.address_variables[variable]) if variable else None
    if own.base_url or own.resource or not theirs:
        if not (own.base_url or theirs):
            _refuse_going_round(provider, env)
        root, followed = own.base_url or _filled(preset.base_url, provider, env), None
    else:
        root, followed = theirs, variable
    public = provider.public and (not followed or address_of(root) == provider.address)
    # The keys and headers beside a gateway's address are that gateway's.
    elsewhere = theirs is not None and address_of(theirs) != address_of(root)
    variables = provider.key_variables
    if elsewhere and public and not own.api_key_env:
        variables = ()
    elif preset.gateway_token and not (public or own.api_key_env):
        variables = (preset.gateway_token, *variables) if followed else (*variables, preset.gateway_token)
    if preset.cloud and not followed and "ANTHROPIC_BASE_URL" in env:
        env.pop("ANTHROPIC_CUSTOM_HEADERS", None)
    return replace(
        provider,
        base_url=with_path(root, _filled(preset.path, provider, env)),
        key_variables=variables,
        needs_key=provider.needs_key and bool(public or own.api_key_env),
        public=public,
        headers={**({} if elsewhere else _headers(preset.header_variables, env)), **own.headers},
        region=_place("region", provider, env),
        followed=followed,
        overruled=variable if elsewhere else None,
        unlocated=provider,
    )


def _refuse_going_round(provider: Provider, env: Mapping[str, str]) -> None:
    """A cloud's services share their key, so if one is behind a gateway, the key may be the gateway's."""
    whole = PRESETS[provider.name]
    for name in (name for each in (whole, *whole.variants.values()) for name in each.address_variables):
        if name in env:
            wanted = next(iter(provider.preset.address_variables))
            raise _Unusable(
                f"{name} names a gateway for other models of `{provider.name}`. For this one, set {wanted}."
            )


def _named_address(variable: str, value: str, suffix: str) -> str:
    """No message quotes the value, which may hold a password."""
    url = _ollama(value) if variable == "OLLAMA_HOST" else value
    if not is_address(url, "http", "https"):
        raise _Unusable(f"{variable} must be an address that starts with http:// or https://. Correct or unset it.")
    path, parts = urlsplit(url).path.rstrip("/"), suffix.split("/")
    # People often add what the SDK would, or the start of it.
    there = max(n for n in range(len(parts) + 1) if path.endswith("/".join(parts[:n])))
    return with_path(url, "".join(f"/{part}" for part in parts[there:]))


def _ollama(value: str) -> str:
    """It is also where the server listens, so it may lack a scheme, a host or a port."""
    if "://" not in value:
        host, slash, path = value.partition("/")
        value = f"http://{host}{'' if re.search(r':[0-9]+$', host) else ':11434'}{slash}{path}"
    return re.sub(r"://(0\.0\.0\.0|\[::\])?(?=[:/]|$)", "://127.0.0.1", value, count=1)


def with_path(url: str, path: str) -> str:
    parts = urlsplit(url)
    return parts._replace(path=parts.path.rstrip("/") + path).geturl() if path else url


def _filled(template: str, provider: Provider, env: Mapping[str, str]) -> str:
    def fill(found: re.Match[str]) -> str:
        if found[1] == "host":
            return _vertex_host(_place("region", provider, env) or "global")
        if value := _place(found[1], provider, env):
            return value
        name = (provider.preset.places[found[1]] or tuple(provider.preset.address_variables))[0]
        raise _Unusable(
            f"`{provider.name}` needs to know its {found[1]}. Run `agentls login {provider.name}`, "
            f"or set {name}, or `{found[1]}` under [providers.{provider.name}]."
        )

    return re.sub(r"\{(\w+)\}", fill, template)


def _place(setting: str, provider: Provider, env: Mapping[str, str]) -> str | None:
    """It goes into an address, so it must not be able to change the host."""
    variable = next((name for name in provider.preset.places.get(setting, ()) if name in env), "")
    own = getattr(provider.settings, setting)
    value: str | None = own or env.get(variable)
    if value and not re.fullmatch(_SHAPES[setting], value, re.ASCII):
        source = f"`{setting}` under [providers.{provider.name}]" if own else variable
        raise _Unusable(f"{source} must be only the name of a {setting}. A whole address goes in `base_url`.")
    return value or ("global" if (provider.name, setting) == ("vertex", "region") else None)


def _vertex_host(region: str) -> str:
    if region in ("us", "eu"):
        return f"aiplatform.{region}.rep.googleapis.com"
    return "aiplatform.googleapis.com" if region == "global" else f"{region}-aiplatform.googleapis.com"


def _headers(variables: Mapping[str, str], env: Mapping[str, str]) -> dict[str, str]:
    headers: dict[str, str] = {}
    for variable, header in variables.items():
        if value := env.get(variable):
            lines = [f"{header}:{value}"] if header else filter(str.strip, value.splitlines())
            try:
                headers |= sendable({name.strip(): text for name, text in (line.split(":", 1) for line in lines)})
            except ValueError:
                shape = "one line" if header else "lines of `Name: value`,"
                raise _Unusable(f"{variable} must be {shape} in ASCII. Correct or unset it.") from None
    return headers
