"""A user who signs in, and gives and withdraws trust. And what must hold of the daemon's own files after a crash."""

import json
import tomllib
from pathlib import Path

from tests.crash import checks
from tests.crash.scenario import Player


async def no_setting_is_torn_or_lost(now):
    home, done = now.player.home, now.player.done
    settings = tomllib.loads((home / "config.toml").read_text())
    assert "scripted" in settings["providers"], "the settings are torn"
    secrets = json.loads((home / "secrets.json").read_text()) if (home / "secrets.json").exists() else {}
    for name in done & {"openai", "anthropic"}:
        assert name in settings["providers"] and f"key-of-{name}" in str(secrets), f"the login to {name} is gone"


async def trust_is_as_it_was_last_set(now):
    for record in (now.player.home / "trust").glob("?" * 32):
        assert record.read_text().endswith(f" {now.player.workspace}\n"), "a record of trust is torn"
    trusted = (await now.client.call("trust.get", workspace=str(now.player.workspace)))["trusted"]
    assert trusted in now.player.may_be_trusted, f"trusted is {trusted}"


class WithSettings(Player):
    def __init__(self, folder, env, script):
        super().__init__(folder, env, script)
        self.home = Path(env["AGENTLS_HOME"])
        self.done = set()
        self.may_be_trusted = {False}
        (self.workspace / ".agentls").mkdir()
        (self.workspace / ".agentls/config.toml").write_text('mode = "all"\n')

    def checks(self):
        return no_setting_is_torn_or_lost, trust_is_as_it_was_last_set, checks.the_next_prompt_works

    async def _login(self):
        url = tomllib.loads((self.home / "config.toml").read_text())["providers"]["scripted"]["base_url"]
        for name in ("openai", "anthropic"):
            login = {"provider": name, "key": f"key-of-{name}", "model": "test", "keyring": False}
            await self._call("provider.login", **login, settings={"base_url": url})
            self.done.add(name)

    async def _trust(self):
        digest = (await self._call("trust.get", workspace=str(self.workspace)))["digest"]
        for wanted in (True, True, False):
            self.may_be_trusted.add(wanted)
            await self._call("trust.set", workspace=str(self.workspace), digest=digest if wanted else None)
            self.may_be_trusted = {wanted}
