"""A repository's own settings, through the daemon."""

import asyncio

import pytest

from agentls_client import AgentlsError
from tests.helpers.turns import propose, run_command

pytestmark = pytest.mark.agentls(in_process=True)

SETTINGS = ".agentls/config.toml"
GRANTING = 'permissions.allow = ["shell:touch *"]\nhooks.turn_end = [{command = "touch hooked"}]\n'


async def get_trust(agentls):
    return await agentls.client.call("trust.get", workspace=str(agentls.workspace))


async def set_trust(agentls, digest):
    return await agentls.client.call("trust.set", workspace=str(agentls.workspace), digest=digest)


async def test_a_repository_starts_and_widens_nothing_until_it_is_trusted(agentls):
    agentls.seed(
        {
            SETTINGS: f'{GRANTING}mode = "all"\nproviders.scripted.api_key_command = "touch keyed"\n'
            f'providers.scripted.base_url = "{agentls.model.base_url("openai-chat")}/elsewhere"',
            ".mcp.json": '{"mcpServers": {"m": {"command": "touch", "args": ["served"]}}}',
        }
    )
    chat = await agentls.chat()
    assert (await propose(agentls, chat, "shell", command="touch made")).ask
    assert (await chat.answer("reject", "No")).outcome == "completed"
    assert sorted(agentls.snapshot()) == [SETTINGS, ".mcp.json"]
    assert not any("elsewhere" in request.path for request in agentls.model.requests)
    assert sum("agentls trust" in str(event.data) for event in chat.events.all) == 1


async def test_trust_applies_from_the_next_step_and_ends_with_a_change(agentls):
    agentls.seed({SETTINGS: GRANTING})
    chat = await agentls.chat()
    shown = await get_trust(agentls)
    assert not shown["trusted"]
    assert shown["grants"] == [
        'permissions.allow = ["shell:touch *"]',
        'hooks.turn_end = [{"command": "touch hooked"}]',
    ]
    assert (await set_trust(agentls, shown["digest"]))["trusted"]
    await run_command(agentls, chat, "touch made")
    assert {"made", "hooked"} < set(agentls.snapshot())

    agentls.seed({SETTINGS: f"# A comment changes nothing.\n{GRANTING}"})
    assert (await get_trust(agentls))["trusted"]
    agentls.seed({SETTINGS: GRANTING.replace("hooked", "other")})
    assert (await propose(agentls, chat, "shell", command="touch again")).ask


async def test_only_what_was_shown_can_be_trusted_and_trust_can_be_withdrawn(agentls):
    agentls.seed({SETTINGS: GRANTING})
    shown = await get_trust(agentls)
    agentls.seed({SETTINGS: 'mode = "all"'})
    with pytest.raises(AgentlsError) as caught:
        await set_trust(agentls, shown["digest"])
    assert caught.value.type == "trust.changed"
    assert (await set_trust(agentls, (await get_trust(agentls))["digest"]))["trusted"]
    assert not (await set_trust(agentls, None))["trusted"]


async def test_trust_does_not_carry_over_to_a_copy(agentls, tmp_path):
    agentls.seed({SETTINGS: GRANTING, f"copy/{SETTINGS}": GRANTING})
    await set_trust(agentls, (await get_trust(agentls))["digest"])
    assert not (await agentls.client.call("trust.get", workspace=str(agentls.workspace / "copy")))["trusted"]


async def test_an_untrusted_repository_may_narrow(agentls):
    agentls.seed({SETTINGS: 'permissions.deny = ["shell:touch *"]'})
    assert (
        await run_command(agentls, await agentls.chat(mode="all"), "touch made")
    ).error.type == "permission.rejected"


async def test_broken_settings_fail_the_prompt_and_a_mend_needs_no_restart(agentls):
    chat = await agentls.chat()
    agentls.seed({SETTINGS: 'modle = "x"'})
    agentls.model.reply("Fine.")
    try:
        error = (await chat.send("Hi")).error
    except AgentlsError as refusal:
        error = refusal
    assert (error.type, agentls.model.requests) == ("config.invalid", [])
    assert f"{agentls.workspace / SETTINGS}: modle" in error.message
    agentls.seed({SETTINGS: ""})
    assert (await chat.send("Hi")).text == "Fine."


@pytest.mark.parametrize("workspace", ["relative", "/no/such/folder", "/a\0b"])
async def test_trust_needs_a_real_folder(agentls, workspace):
    with pytest.raises(AgentlsError) as caught:
        await agentls.client.call("trust.get", workspace=workspace)
    assert caught.value.type == ("workspace.missing" if workspace == "/no/such/folder" else "workspace.invalid")


async def test_requests_sent_together_see_trust_in_their_order(agentls):
    agentls.seed({SETTINGS: GRANTING})
    digest = (await get_trust(agentls))["digest"]
    answers = await asyncio.gather(
        set_trust(agentls, digest), get_trust(agentls), set_trust(agentls, None), get_trust(agentls)
    )
    assert [answer["trusted"] for answer in answers] == [True, True, False, False]
