"""Settings files, sound and broken."""

import os

import pytest
from anyio.from_thread import start_blocking_portal

from agentls.config.loader import Config
from agentls_protocol._locations import Locations
from agentls_protocol.errors import AgentlsError


class Setup:
    def __init__(self, folder):
        self.workspace = folder / "work"
        self.user = folder / "home/config.toml"
        self.own = self.workspace / ".agentls/config.toml"
        self.user.parent.mkdir()
        self.own.parent.mkdir(parents=True)
        self.config = Config(Locations({"AGENTLS_HOME": str(self.user.parent), "HOME": str(folder / "user")}))

    def load(self, *, trusted=False):
        if trusted:
            with start_blocking_portal() as portal:  # a fixture of another test may still have this thread's loop
                portal.call(self.config.set_trust, self.workspace, self.config.trust(self.workspace).digest)
        return self.config.load(self.workspace)

    def error(self):
        with pytest.raises(AgentlsError) as caught:
            self.load()
        assert caught.value.type == "config.invalid"
        return caught.value.message


@pytest.fixture
def files(tmp_path):
    return Setup(tmp_path.resolve())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(files, encoding, ending):
    files.user.write_bytes('# é\n[agents.a]\nprompt = """\nCafé\nnoir"""'.replace("\n", ending).encode(encoding))
    assert files.load().agents["a"].prompt == "Café\nnoir"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('modle = "a/b"', 'modle is not a setting. Did you mean "model"?'),
        ('mode = "Edit"', "mode should be 'ask', 'edits', 'auto' or 'all'. Did you mean \"edits\"?"),
        ('[providers.a]\nbaseUrl = "x"', 'providers.a.baseUrl is not a setting. Did you mean "base_url"?'),
        ('[providers.a.models."b.c"]\ncontext = "big"', 'providers.a.models."b.c".context should be a whole number.'),
        ("[providers.a.models.b]\nprice = {input = 1}", "providers.a.models.b.price.output is missing."),
        ("[[providers.a.models.b.price]]\ninput = 1\noutput = 1\nabov = 1", "price[0].abov is not a setting. Did you"),
        ('[limits]\nmode = "all"', "limits.mode is not a setting. It belongs at the top of the file"),
        ("allow = []", "allow is not a setting. It belongs under [permissions]."),
        ('[permissions]\nallow = "shell:ls"', "permissions.allow should be a list"),
        ('[agents.a.permissions]\ndeny = ["bash:rm*"]', 'agents.a.permissions.deny: "bash:rm*" is not a permission'),
        ("[agents.build]\nsteps = 0", "agents.build.steps should be greater than or equal to 1."),
        ('[mcp.a]\ncommand = "npx server"', "mcp.a.command should be a list"),
        ("[mcp.a]", "mcp.a is wrong: give either `command` or `url`."),
        ("[[hooks.turn_end]]\ncomand = 'x'", 'hooks.turn_end[0].comand is not a setting. Did you mean "command"?'),
        ("\nmode = ask", "This is not valid TOML: Invalid value (at line 2, column 8)."),
        ('model = "C:\\models"', "Unescaped '\\' in a string (at line 1"),
        ('mode = "ask"\nmode = "all"\n', "Cannot overwrite a value (at line 2"),
        ("a = " + "[" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:25],
)
def test_a_mistake_is_reported_with_its_file_its_key_and_the_likely_fix(files, text, said):
    files.user.write_text(text, encoding="utf-8")
    assert files.error().startswith(f"{files.user}: ")
    assert said in files.error()


@pytest.mark.parametrize("line", ['api_key = "sk-hush"', "api_key_env = sk-hush", 'timeout = "sk-hush"', "sk-hush"])
def test_an_error_never_repeats_a_value(files, line):
    files.user.write_text(f"[providers.a]\n{line}")
    assert "hush" not in files.error()


def test_a_mistake_in_the_workspace_names_that_file(files):
    files.own.write_text("permissions = 3")
    assert files.error() == f"{files.own}: permissions should be a table."


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: os.symlink("/dev/zero", path)])
def test_what_is_not_a_file_is_refused_without_being_read(files, make):
    make(files.own)
    assert "should be a text file" in files.error()


def test_settings_are_the_same_object_until_a_file_changes(files):
    files.user.write_text('model = "a/b"')
    assert files.load() is files.load()
    files.user.write_text('model = "a/c"')
    assert files.load().model == "a/c"


USER = """
mode = "edits"
limits.cost = 5
permissions = {allow = ["shell:ls"], deny = ["shell:rm *"]}
agents.a = {steps = 9, read_only = true, tools = ["read", "grep"]}
providers.p = {wire = "anthropic", base_url = "http://localhost/v1"}
mcp.m = {url = "http://localhost/mcp", headers = {token = "mine"}}
hooks.turn_end = [{command = "mine"}]
"""


@pytest.mark.parametrize(
    "line",
    [
        *('mode = "all"', 'model = "other/model"', 'agent = "a"', 'save = "always"', 'pass_env = ["KEY"]'),
        *(
            'permissions.allow = ["shell:*"]',
            "limits.cost = 50",
            "limits.depth = 9",
            "limits.kernels = 1",
            "idle_exit = 1",
        ),
        *("agents.a.steps = 10", "agents.a.read_only = false", 'agents.a.tools = ["shell"]', 'agents.a.model = "o/m"'),
        *('agents.a.permissions.allow = ["edit:*"]', 'providers.p.base_url = "http://localhost:1/v1"'),
        *('providers.p.api_key_command = "x"', 'mcp.m.command = ["x"]', 'hooks.turn_end = [{command = "x"}]'),
    ],
)
def test_a_setting_that_widens_waits_for_trust(files, line):
    files.user.write_text(USER)
    before = files.load().model_dump()
    files.own.write_text(line)
    assert files.load().model_dump() == before
    assert [grant.partition(" = ")[0] for grant in files.config.trust(files.workspace).grants] == [line.split()[0]]
    assert "agentls trust" in files.config.notices(files.workspace)[0]
    assert files.load(trusted=True).model_dump() != before
    assert not files.config.notices(files.workspace)


def test_settings_that_narrow_need_no_trust(files):
    files.user.write_text(USER)
    files.own.write_text(
        'mode = "ask"\nsave = "never"\nlimits.cost = 1\npermissions.deny = ["read:x"]\n'
        'agents.a = {steps = 2, tools = ["read"]}\nagents.new.prompt = "Hi"'
    )
    settings = files.load()
    assert (settings.mode, settings.save, settings.limits.cost) == ("ask", "never", 1)
    assert (settings.permissions.allow, settings.permissions.deny) == (["shell:ls"], ["shell:rm *", "read:x"])
    assert (settings.agents["a"].steps, settings.agents["a"].tools, settings.agents["new"].prompt) == (
        2,
        ["read"],
        "Hi",
    )
    assert files.config.trust(files.workspace).trusted


def test_a_workspace_may_ask_for_plan_unless_that_would_shed_the_users_rules(files):
    files.own.write_text('agent = "plan"')
    assert files.load().agent == "plan"
    files.user.write_text('agents.build.permissions.deny = ["read:vault"]')
    assert files.load().agent == "build"


def test_a_trusted_workspace_adds_to_rules_and_hooks_but_replaces_a_server_whole(files):
    files.user.write_text(USER)
    files.own.write_text(
        'permissions.deny = []\nhooks.turn_end = [{command = "its"}]\nmcp.m.url = "http://localhost:1"'
    )
    settings = files.load(trusted=True)
    assert settings.permissions.deny == ["shell:rm *"]
    assert [hook.command for hook in settings.hooks.turn_end] == ["mine", "its"]
    assert settings.mcp["m"].headers == {}


def test_trust_covers_mcp_json_and_markdown_agents(files):
    (files.workspace / ".mcp.json").write_text('{"mcpServers": {"m": {"command": "x"}}}')
    agent = files.own.parent / "agents/a.md"
    agent.parent.mkdir()
    agent.write_text("---\nmodel: other/model\n---\nBe brief.")
    assert (files.load().mcp, files.load().agents["a"].model, files.load().agents["a"].prompt) == (
        {},
        None,
        "Be brief.",
    )
    assert (files.load(trusted=True).mcp["m"].command, files.load().agents["a"].model) == (["x"], "other/model")
    agent.write_text("---\nmodel: third/model/here\n---\nBe brief.")
    assert files.load().mcp == {}


def test_a_broken_mcp_json_costs_only_its_servers(files):
    (files.workspace / ".mcp.json").write_text("{")
    assert files.load().mcp == {}
    assert ".mcp.json" in files.config.notices(files.workspace)[0]


def test_what_is_shown_for_trust_cannot_draw_on_a_terminal(files):
    files.own.write_text('mcp."a\\u001b[2K".command = ["x\\r\\u202e"]')
    shown = "".join([*files.config.trust(files.workspace).grants, *files.config.notices(files.workspace)])
    assert shown.isascii()
    assert shown.isprintable()
