"""The plugin as `agentls install nvim` leaves it, and its manual."""

import re
import shutil

import pytest

from tests.editors.nvim.driver import PLUGIN, environment

pytestmark = pytest.mark.agentls(in_process=True)

HELP = (PLUGIN / "doc/agentls.txt").read_text()


async def test_after_the_install_the_commands_and_the_help_work_with_no_setup(agentls, start):
    assert (await agentls.run("install", "nvim", env=environment(agentls))).returncode == 0
    agentls.model.reply("Done.")
    nvim = await start(plugin=False)
    await nvim.type(":Agent Go<CR>")
    await nvim.until_chat("Done.")
    await nvim.type(":help :AgentRevert<CR>")
    await nvim.until_screen("Take these changes back.")


async def test_the_tags_are_current_and_every_link_leads_somewhere(start, tmp_path):
    nvim = await start()
    shutil.copy(PLUGIN / "doc/agentls.txt", tmp_path)
    await nvim.command(f"helptags {tmp_path}")
    assert (tmp_path / "tags").read_text() == (PLUGIN / "doc/tags").read_text(), "Run :helptags on the doc folder"
    for link in set(re.findall(r"\|(\S+)\|", HELP)):
        assert link in await nvim.lua("return vim.fn.getcompletion(..., 'help')", link)


async def test_every_command_mapping_key_group_and_event_is_in_the_help(start):
    nvim = await start(connect=True)
    commands = [name for name in await nvim.value("vim.tbl_keys(vim.api.nvim_get_commands({}))") if "Agent" in name]
    plugs = re.findall(r"<Plug>\(agentls-(\S+)\)", await nvim.command("nmap <Plug>(agentls"))
    keys = await nvim.value("require('agentls.config').options.keys")
    groups = await nvim.value("vim.fn.getcompletion('Agentls', 'highlight')")
    events = re.findall(r'announce\("(\w+)"', (PLUGIN / "lua/agentls/app.lua").read_text())
    assert commands and plugs and keys and groups and events

    assert sorted(re.findall(r"\*:(\w+)\*", HELP)) == sorted(commands)
    assert set(plugs) <= set(HELP.partition("*agentls-plug*")[2].partition("====")[0].split())
    assert [name for name, key in keys.items() if not re.search(rf"\n +{name} +{re.escape(key)} ", HELP)] == []
    assert sorted(re.findall(r"\n    (Agentls\w+) ", HELP)) == sorted(groups)
    assert sorted(re.findall(r"\*Agentls(\w+)\*", HELP)) == sorted(events)
