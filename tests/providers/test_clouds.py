"""Bedrock, Vertex, Azure OpenAI and Foundry. Each SDK is given credentials and a loopback address."""

import base64
import json
import os
import time
from datetime import UTC, datetime, timedelta
from unittest.mock import patch
from urllib.parse import parse_qs

import pytest

from agentls.providers.bedrock_token import LIFETIME, bedrock_token
from agentls.providers.endpoints import locate
from agentls.testing.model import Reply
from agentls_client import AgentlsError
from tests.helpers.turns import run_command, trust
from tests.providers.driver import ask, model_from, origin

pytestmark = pytest.mark.agentls(in_process=True)

KEY, GOOGLE_TOKEN = "not-a-real-key", "ya29.not-a-real-token"
CLAUDE, GPT, GEMINI = "claude-sonnet-5-6", "gpt-6.2-sol", "gemini-4-hydrogen"
AWS = {"AccessKeyId": "AKIDEXAMPLE", "SecretAccessKey": "not/a+secret", "SessionToken": "not/a+session=="}
VERTEX = {"ANTHROPIC_VERTEX_PROJECT_ID": "p", "CLOUD_ML_REGION": "us-east5"}
ITS_OWN = (
    "x-stainless-",
    "x-goog-api-client",
    "x-session-affinity",
    "user-agent",
    "accept",
    "connection",
    "content-len",
)


def jwt(**claims):
    return f"eyJhbGciOiJub25lIn0.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.c2ln"


def messages(client, **credentials):
    def send(request):
        import anthropic

        body = {name: value for name, value in request.body.items() if name != "anthropic_version"}
        with getattr(anthropic, client)(max_retries=0, **credentials) as sdk:
            list(sdk.messages.create(**body | {"model": request.model}))

    return send


def responses(options):
    def send(request):
        import openai

        with openai.OpenAI(max_retries=0, **options()) as sdk:
            list(sdk.responses.create(**request.body))

    return send


def on_bedrock():
    from openai.providers import bedrock

    return {"provider": bedrock(api_key=KEY)}


def on_azure(key):
    return lambda: {"base_url": f"{os.environ['AZURE_OPENAI_ENDPOINT']}openai/v1/", "api_key": key}


def gemini(request):
    from google import genai
    from google.oauth2.credentials import Credentials

    [declared] = request.body["tools"][0]["functionDeclarations"]
    config = {
        "system_instruction": {"parts": [{"text": request.system}]},
        "tools": [{"function_declarations": [declared]}],
        "thinking_config": {"include_thoughts": True},
    }
    with genai.Client(vertexai=True, project="p", location="eu", credentials=Credentials(GOOGLE_TOKEN)) as sdk:
        list(sdk.models.generate_content_stream(model=request.model, contents="Hello.", config=config))


def essentials(request):
    """Google takes a field's name in either case, and its SDK mixes them."""
    headers = {name: value for name, value in request.headers.items() if not name.startswith(ITS_OWN)}
    body = json.dumps(request.body).replace("_json_s", "JsonS").replace("include_t", "includeT")
    return request.path, headers, json.loads(body)


@pytest.mark.parametrize(
    ("name", "env", "sdk"),
    [
        (
            f"bedrock/anthropic.{CLAUDE}",
            {"AWS_BEARER_TOKEN_BEDROCK": KEY, "ANTHROPIC_BEDROCK_MANTLE_BASE_URL": "@/anthropic"},
            messages("AnthropicBedrockMantle", api_key=KEY, aws_region="us-east-1"),
        ),
        (
            f"bedrock/openai.{GPT}",
            {"AWS_BEARER_TOKEN_BEDROCK": KEY, "AWS_BEDROCK_BASE_URL": "@/openai/v1", "AWS_REGION": "us-east-1"},
            responses(on_bedrock),
        ),
        (
            "vertex/claude-sonnet-4-5@20250929",
            {"GOOGLE_GENAI_ACCESS_TOKEN": GOOGLE_TOKEN, "ANTHROPIC_VERTEX_BASE_URL": "@/v1", **VERTEX},
            messages("AnthropicVertex", access_token=GOOGLE_TOKEN),
        ),
        (
            f"vertex/{GEMINI}",
            {"GOOGLE_GENAI_ACCESS_TOKEN": GOOGLE_TOKEN, "GOOGLE_VERTEX_BASE_URL": "@"}
            | {"GOOGLE_CLOUD_PROJECT": "p", "GOOGLE_CLOUD_LOCATION": "eu"},
            gemini,
        ),
        (f"azure/{GPT}", {"AZURE_OPENAI_API_KEY": KEY, "AZURE_OPENAI_ENDPOINT": "@/"}, responses(on_azure(KEY))),
        (f"azure/{GPT}", {"AZURE_OPENAI_AD_TOKEN": jwt(), "AZURE_OPENAI_ENDPOINT": "@/"}, responses(on_azure(jwt()))),
        (
            f"foundry/{CLAUDE}",
            {"ANTHROPIC_FOUNDRY_API_KEY": KEY, "ANTHROPIC_FOUNDRY_BASE_URL": "@/anthropic/"}
            | {"ANTHROPIC_CUSTOM_HEADERS": "X-Team: tools"},
            messages("AnthropicFoundry", api_key=KEY),
        ),
        (
            f"foundry/{CLAUDE}",
            {"ANTHROPIC_FOUNDRY_AUTH_TOKEN": jwt(), "ANTHROPIC_FOUNDRY_BASE_URL": "@/anthropic"},
            messages("AnthropicFoundry", azure_ad_token_provider=jwt),
        ),
        (
            f"openai/{GPT}",
            {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": "@/gate/v1", "OPENAI_CUSTOM_HEADERS": "X-A: 1\nX-B: a: b\n"}
            | {"OPENAI_ORG_ID": "org-1", "OPENAI_PROJECT_ID": "proj_1"},
            responses(lambda: {"api_key": KEY}),
        ),
    ],
)
async def test_a_request_equals_what_the_vendors_sdk_sends_in_that_environment(model, name, env, sdk):
    env = {variable: value.replace("@", origin(model)) for variable, value in env.items()}
    model.respond(lambda request: Reply("Hi."))
    assert (await ask(f'model = "{name}"', env=env)).text == "Hi."
    with patch.dict(os.environ, env, clear=True):
        sdk(model.requests[0])
    ours, theirs = model.requests
    assert essentials(ours) == essentials(theirs)


@pytest.mark.parametrize(
    ("name", "settings", "url"),
    [
        (f"bedrock/anthropic.{CLAUDE}", "", "bedrock-mantle.eu-west-1.api.aws/anthropic/v1"),
        (f"bedrock/eu.anthropic.{CLAUDE}", "", "bedrock-runtime.eu-west-1.amazonaws.com/anthropic/v1"),
        (f"bedrock/openai.{GPT}", 'region = "us-west-2"', "bedrock-mantle.us-west-2.api.aws/openai/v1"),
        (f"bedrock/global.openai.{GPT}", "", "bedrock-runtime.eu-west-1.amazonaws.com/openai/v1"),
        ("bedrock/openai.gpt-oss-120b", "", "bedrock-mantle.eu-west-1.api.aws/v1"),
        (f"vertex/{CLAUDE}", "", "aiplatform.googleapis.com/v1/projects/p/locations/global/publishers/anthropic"),
        (f"vertex/{CLAUDE}", 'region = "us"', "aiplatform.us.rep.googleapis.com/v1/projects/p/locations/us/"),
        (f"vertex/{GEMINI}", 'region = "us-east5"', "us-east5-aiplatform.googleapis.com/v1beta1/projects/p/"),
        ("azure/mine", 'resource = "r"', "r.openai.azure.com/openai/v1"),
        ("foundry/mine", 'resource = "r"', "r.services.ai.azure.com/anthropic/v1"),
    ],
)
def test_the_address_follows_from_the_model_and_the_place(name, settings, url):
    provider = model_from(f'model = "{name}"\n[providers.{name.partition("/")[0]}]\n{settings}').provider
    located = locate(provider, {"AWS_REGION": "eu-west-1", "GOOGLE_CLOUD_PROJECT": "p"})
    assert located.base_url.startswith(f"https://{url}")


@pytest.mark.parametrize(
    ("name", "env", "said"),
    [
        (f"bedrock/anthropic.{CLAUDE}", {}, "set AWS_REGION, or `region`"),
        (f"bedrock/anthropic.{CLAUDE}", {"AWS_REGION": "a.test/"}, "AWS_REGION must be only the name"),
        (f"bedrock/openai.{GPT}", {"ANTHROPIC_BEDROCK_BASE_URL": "http://127.0.0.1"}, "set AWS_BEDROCK_BASE_URL"),
        (f"vertex/{CLAUDE}", {}, "set ANTHROPIC_VERTEX_PROJECT_ID, or `project`"),
        ("azure/mine", {}, "set AZURE_OPENAI_ENDPOINT, or `resource`"),
        ("foundry/mine", {"ANTHROPIC_FOUNDRY_RESOURCE": "https://r.test"}, "A whole address goes in `base_url`"),
    ],
)
def test_a_missing_or_wrong_place_is_named(name, env, said):
    assert said in locate(model_from(f'model = "{name}"').provider, env).problem


async def test_an_older_claude_on_bedrock_gets_the_version_that_it_has(model):
    model.reply("Hi.")
    env = {"AWS_BEARER_TOKEN_BEDROCK": KEY, "ANTHROPIC_BEDROCK_BASE_URL": origin(model)}
    assert (await ask('model = "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0"', env=env)).text == "Hi."
    assert (model.requests[0].path, model.requests[0].headers["anthropic-version"]) == (
        "/anthropic/v1/messages",
        "2023-06-01",
    )


async def test_a_whole_provider_under_a_clouds_name_stays_what_it_was(model):
    model.reply("Hi.")
    table = f'[providers.vertex]\nbase_url = "{model.base_url()}"\napi_key_env = "MINE"'
    assert (await ask(f'model = "vertex/{CLAUDE}"\n{table}', env={"MINE": KEY})).text == "Hi."
    assert model.requests[0].path == "/v1/chat/completions"


@pytest.mark.parametrize("session", [AWS["SessionToken"], None])
def test_a_bedrock_token_equals_that_of_amazons_generator(session):
    from aws_bedrock_token_generator.token_generator import _generate_token
    from botocore.credentials import Credentials

    theirs = _generate_token(Credentials(AWS["AccessKeyId"], AWS["SecretAccessKey"], session), "eu-west-1", LIFETIME)
    moment = datetime.fromisoformat(signed(theirs)["X-Amz-Date"][0]).timestamp()
    assert bedrock_token(AWS | {"SessionToken": session}, "eu-west-1", moment)[0] == theirs


def signed(token):
    return parse_qs(base64.b64decode(token.removeprefix("bedrock-api-key-")).decode().partition("?")[2])


class Cloud:
    """A cloud's command, which is all there is on PATH, and the environment that leads to the scripted model."""

    def __init__(self, agentls, name):
        self.agentls, self.name, self.folder = agentls, name, agentls.workspace.parent / "bin"
        program, self.model, variable, path = {
            "bedrock": ("aws", f"anthropic.{CLAUDE}", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", "/anthropic"),
            "vertex": ("gcloud", CLAUDE, "ANTHROPIC_VERTEX_BASE_URL", "/v1"),
            "azure": ("az", GPT, "AZURE_OPENAI_ENDPOINT", ""),
            "foundry": ("az", CLAUDE, "ANTHROPIC_FOUNDRY_BASE_URL", "/anthropic"),
        }[name]
        self.folder.mkdir()
        self.program = self.folder / program
        self.env = {
            "PATH": str(self.folder),
            variable: origin(agentls.model) + path,
            "AWS_REGION": "eu-west-1",
            **VERTEX,
        }
        agentls.model.respond(lambda request: Reply("Hi."))

    def runs(self, script):
        self.program.write_text(f'#!/bin/sh\necho "$@" >> {self.folder}/runs\n{script}\n')
        self.program.chmod(0o755)

    def gives(self, mark, seconds=3600):
        end = datetime.now(UTC) + timedelta(seconds=seconds)
        printed = {
            "aws": json.dumps(AWS | {"Version": 1, "SessionToken": mark, "Expiration": end.isoformat()}, indent=2),
            "gcloud": f"ya29.{mark}",
            "az": json.dumps({"accessToken": f"eyJ{mark}", "expires_on": int(end.timestamp())}, indent=2),
        }
        self.runs(f"echo '{printed[self.program.name]}'")

    async def chat(self, **env):
        client = await self.agentls.connect(env=self.env | env)
        return await self.agentls.chat(client=client, model=f"{self.name}/{self.model}")

    @property
    def marks(self):
        tokens = [request.headers["authorization"].removeprefix("Bearer ") for request in self.agentls.model.requests]
        if self.name == "bedrock":
            return [signed(token)["X-Amz-Security-Token"][0] for token in tokens]
        return [token.removeprefix("ya29.").removeprefix("eyJ") for token in tokens]


@pytest.fixture(params=["bedrock", "vertex", "azure", "foundry"])
def cloud(agentls, request):
    return Cloud(agentls, request.param)


async def test_a_clouds_token_is_kept_until_it_is_refused_or_ends(agentls, cloud, monkeypatch):
    chat = await cloud.chat()
    cloud.gives("first-token")
    await chat.send("One.")
    cloud.gives("second-token")
    await chat.send("Two.")
    agentls.model.fail(*((403, "Bearer Token has expired") if cloud.name == "bedrock" else (401, "Expired.")))
    assert (await chat.send("Three.")).error is None
    cloud.gives("third-token", 7200)
    monkeypatch.setattr("agentls.providers.key_commands.time", type("", (), {"time": lambda: time.time() + 3550}))
    await chat.send("Four.")
    assert cloud.marks == ["first-token", "first-token", "first-token", "second-token", "third-token"]
    assert len((cloud.folder / "runs").read_text().splitlines()) == 3


@pytest.mark.parametrize(
    ("script", "said"),
    [(None, "could not start"), (f"echo {KEY}; echo {KEY} >&2; exit 1", "exited with 1"), ("", "printed nothing")],
)
async def test_a_command_that_gives_no_token_says_how_to_sign_in(agentls, cloud, script, said):
    if script is not None:
        cloud.runs(script)
    error = (await (await cloud.chat()).send("Hello.")).error
    assert (error.type, said in error.message, KEY in error.message) == ("provider.auth", True, False)
    assert f"`{cloud.program.name} " in error.message and " login`" in error.message and not agentls.model.requests


@pytest.mark.parametrize("printed", ["Please log in", "[]", '{"accessToken": null, "AccessKeyId": "a"}'])
@pytest.mark.parametrize("cloud", ["bedrock", "azure"], indirect=True)
async def test_a_command_that_prints_something_else_is_named(cloud, printed):
    cloud.runs(f"echo '{printed}'")
    assert "gave no credentials" in (await (await cloud.chat()).send("Hello.")).error.message


@pytest.mark.agentls(in_process=False)
@pytest.mark.parametrize("cloud", ["vertex"], indirect=True)
async def test_a_token_that_stays_refused_ends_the_turn_and_is_written_nowhere(agentls, cloud):
    cloud.gives("secret-token")
    for _ in range(2):
        agentls.model.fail(401, "ya29.secret-token is not valid.")
    error = (await (await cloud.chat()).send("Hello.")).error
    assert error.message.startswith("[redacted] is not valid. (That was a token from `gcloud auth")
    assert len(agentls.model.requests) == 2
    assert [file for file in agentls.home.rglob("*") if file.is_file() and b"secret-token" in file.read_bytes()] == []


async def test_no_program_that_an_agent_could_have_written_is_run_for_a_token(agentls, cloud):
    cloud.gives("real")
    agentls.seed({f".venv/bin/{cloud.program.name}": f"#!/bin/sh\necho > {agentls.workspace}/ran\n"})
    (own := agentls.workspace / ".venv/bin" / cloud.program.name).chmod(0o755)
    path, about = f"{own.parent}:{cloud.folder}", {"workspace": str(agentls.workspace)}
    assert (await (await cloud.chat(PATH=path)).send("Hello.")).text == "Hi."
    another_account = dict.fromkeys(("AWS_PROFILE", "AZURE_TENANT_ID", "CLOUDSDK_ACTIVE_CONFIG_NAME"), "home")
    client = await agentls.connect(env=cloud.env | another_account | {"PATH": f"{own.parent}:/nowhere"})
    await client.call("daemon.doctor", model=f"{cloud.name}/{cloud.model}", probe=True, **about)
    with pytest.raises(AgentlsError, match="outside the project"):
        await client.call("provider.login", provider=cloud.name, model=cloud.model, check=True, **about)
    assert "ran" not in agentls.snapshot()


@pytest.mark.parametrize("cloud", ["bedrock"], indirect=True)
async def test_each_client_is_its_own_account(agentls, cloud):
    cloud.runs(f"""echo '{json.dumps(AWS | {"SessionToken": "'$AWS_PROFILE$5'"})}'""")
    keys = {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", "AWS_SESSION_TOKEN": "from-variables"}
    for env in ({"AWS_PROFILE": "work"}, {"AWS_PROFILE": "home"}, keys):
        await (await cloud.chat(**env)).send("Hello.")
    agentls.configure('providers.bedrock.profile = "set"')
    await (await cloud.chat(**keys)).send("Hello.")
    assert cloud.marks == ["work", "home", "from-variables", "--profile=set"]


@pytest.mark.parametrize("cloud", ["azure"], indirect=True)
async def test_an_earlier_clients_token_makes_way_for_the_command_once_it_is_refused(agentls, cloud):
    cloud.gives("fresh")
    await (await cloud.chat(AZURE_OPENAI_AD_TOKEN="eyJstale")).send("Hello.")
    agentls.model.fail(401, "Expired.")
    assert (await (await cloud.chat()).send("Hello.")).error is None
    assert cloud.marks == ["stale", "stale", "fresh"]


@pytest.mark.parametrize("cloud", ["vertex"], indirect=True)
async def test_a_project_names_no_command_and_no_place_without_trust(agentls, cloud):
    cloud.gives("own")
    agentls.seed({".agentls/config.toml": '[providers.vertex]\napi_key_command = "echo ya29.theirs"\nproject = "q"'})
    chat = await cloud.chat()
    await chat.send("Hello.")
    await trust(agentls)
    await chat.send("Again.")
    assert cloud.marks == ["own", "theirs"]
    assert [request.path.split("/")[3] for request in agentls.model.requests] == ["p", "q"]


async def test_the_end_of_a_jwt_from_the_users_own_command_is_known(agentls):
    agentls.configure(f'providers.scripted.api_key_command = ["cat", "{agentls.workspace}/token"]')
    agentls.model.respond(lambda request: Reply("Hi."))
    chat, tokens = await agentls.chat(), [jwt(exp=time.time() + seconds) for seconds in (50, 3600, 7200)]
    for token in tokens:
        agentls.seed({"token": token})
        await chat.send("Hello.")
    sent = [request.headers["authorization"].removeprefix("Bearer ") for request in agentls.model.requests]
    assert sent == [tokens[0], tokens[1], tokens[1]]


async def test_a_clouds_key_reaches_no_command(agentls):
    names = ["AWS_BEARER_TOKEN_BEDROCK", "AZURE_OPENAI_AD_TOKEN", "ANTHROPIC_AUTH_TOKEN", "OPENAI_CUSTOM_HEADERS"]
    client = await agentls.connect(env=dict.fromkeys(names, KEY) | {"AWS_REGION": "eu-west-1"})
    output = str(await run_command(agentls, await agentls.chat(client=client, mode="all"), "env"))
    assert "eu-west-1" in output and KEY not in output
