"""The manual's examples do what their pages say. Those of scripting, testing and CI have tests of their own."""

import io
import json
import shutil
import tomllib

import pytest
from PIL import Image

from agentls.config.parsing import validate
from agentls.testing.model import Call
from tests.helpers.checks import require
from tests.helpers.git import git
from tests.helpers.manual import DOCS, example, examples, run_example
from tests.helpers.turns import call_tool, say, steps, tool_output
from tests.helpers.workflow import PLAN, faulty_work, finding, report
from tests.helpers.worktrees import project

pytestmark = [pytest.mark.agentls(shared=True), pytest.mark.usefixtures("obliging_model")]


def write(path, content="new\n"):
    return Call("write", {"path": path, "content": content})


async def session_that_wrote(agentls, *paths, **options):
    """With a turn for each file."""
    chat = await agentls.chat(mode="edits", **options)
    for path in paths:
        await call_tool(agentls, chat, "write", path=path, content="new\n")
    return chat


def add_origin(agentls, folder):
    git(agentls.workspace, "clone", "--bare", ".", folder / "origin")
    git(agentls.workspace, "remote", "add", "origin", folder / "origin")


@pytest.mark.parametrize("page", sorted(page.name for page in DOCS.glob("*.md") if examples(page.name, "toml")))
def test_the_settings_are_valid(page):
    for settings in map(tomllib.loads, examples(page, "toml")):
        if "language-server" not in settings:  # Helix's
            validate(page, settings)


async def test_running_turns(agentls):
    project(agentls, {"src/cart.py": "".join(f"line {number}\n" for number in range(1, 51))})
    agentls.seed({".gitignore": "uncommitted\n"})

    assert await run_example(agentls, "cli.md", "Why does test_login fail?") == "Fine.\n" * 3

    _, continued, piped = agentls.model.requests
    assert [text in continued.text for text in ("test_login", "line 40", "line 41")] == [True, True, False]
    assert ("+uncommitted" in piped.text, "edit" in piped.tools) == (True, False)


async def test_limits_and_patience(agentls):
    agentls.configure("providers.scripted.models.test.price = {input = 1, output = 1}")
    steps(agentls, Call("shell", {"command": "git push"}))
    await run_example(agentls, "cli.md", "Fix the build")
    assert "shell:git push*" in agentls.model.requests[-1].results[0]

    assert await run_example(agentls, "sessions.md", "--patience") == "Fine.\n"


async def test_attaching_files(agentls):
    Image.new("RGB", (8, 8)).save(picture := io.BytesIO(), "PNG")
    agentls.seed({"src/cart.py": "TOTAL = 3\n", "screenshot.png": picture.getvalue()})

    await run_example(agentls, "files.md", "--file")

    [request] = agentls.model.requests
    assert ("TOTAL = 3" in request.text, len(request.images)) == (True, 1)


async def test_diff_undo_and_keep(agentls):
    chat = await session_that_wrote(agentls, "kept.py", "undone.py")

    assert "+++ b/undone.py" in await run_example(agentls, "review.md", "agentls keep")

    assert (agentls.snapshot(), (await chat.call("changes.list"))["items"]) == ({"kept.py": "new\n"}, [])


async def test_reverting_from_a_script(agentls):
    chat = await session_that_wrote(agentls, "src/parser.py", "a.py")
    await run_example(agentls, "review.md", "changes.revert", ID=chat.id)
    assert agentls.snapshot() == {"a.py": "new\n"}


async def test_planning_and_approving(agentls):
    agentls.model.reply(PLAN)
    await run_example(agentls, "review.md", "/approve")
    assert ["edit" in request.tools for request in agentls.model.requests] == [False, True]


async def test_reviewing_and_fixing(agentls):
    faulty_work(agentls)
    agentls.configure('[agents.agentls-review]\nmodel = "scripted/test"')
    agentls.model.reply(report(*(finding(severity="warning", title=f"Fault {name}") for name in "ABC")))

    assert "a.py:2: warning: Fault B [2]" in await run_example(agentls, "review.md", "/fix 1 3")

    _, prompt = agentls.model.requests[-1].messages[-1]
    assert [f"Fault {name}" in prompt for name in "ABC"] == [True, False, True]


async def test_reviewing_in_ci(agentls, tmp_path):
    faulty_work(agentls)
    add_origin(agentls, tmp_path)
    agentls.model.reply(report(finding(severity="warning")))

    await run_example(agentls, "review.md", "--fail-on", status=5)

    assert len(json.loads(agentls.snapshot()["review.json"])["findings"]) == 1


async def test_working_in_a_worktree(agentls):
    project(agentls, {})
    agentls.model.reply(write("parser.py"))

    assert "+++ b/parser.py" in await run_example(agentls, "worktrees.md", "--worktree")

    assert agentls.snapshot()["parser.py"] == "new\n"


async def test_pushing_a_worktrees_branch(agentls, tmp_path):
    project(agentls, {})
    add_origin(agentls, tmp_path)
    await session_that_wrote(agentls, "cart.py", worktree=True)

    await run_example(agentls, "worktrees.md", "--branch")

    assert git(tmp_path / "origin", "show", "fix-cart:cart.py") == "new"


async def test_listing_removing_and_checking_rules(agentls):
    chat = await agentls.chat()
    agentls.model.reply(Call("shell", {"command": "ls"}))
    ask = (await chat.send("Look")).ask
    await agentls.client.call("ask.answer", askId=ask.id, answer="always", rules=["shell:ls *"], scope="project")
    await chat.wait()

    assert "shell:ls *" in await run_example(agentls, "permissions.md", "--remove")
    assert (await agentls.client.call("rule.list", workspace=str(agentls.workspace)))["items"] == []

    agentls.configure(example("permissions.md", "toml", "[permissions]"))
    verdicts = await run_example(agentls, "permissions.md", "--check")
    assert verdicts.index("deny") < verdicts.index("allow")


async def test_jobs(agentls):
    chat = await agentls.chat(mode="all")
    await call_tool(agentls, chat, "shell", command="echo $((6 * 7))x; sleep 600", background=True)
    [job] = (await chat.call("job.list"))["items"]
    await call_tool(agentls, chat, "job", id=job["id"], until="42x")

    assert "42x" in await run_example(agentls, "commands.md", "agentls jobs", JOB=job["id"])

    assert (await chat.call("job.list"))["items"][0]["state"] == "stopped by the user"


async def test_getting_an_artifact(agentls):
    require("jq", shutil.which("jq"))
    chat = await agentls.chat(mode="all")
    await tool_output(agentls, chat, "cell", code="host.save_artifact('sales.csv', 'a,b')")
    [artifact] = (await chat.call("artifact.list"))["items"]

    assert "sales.csv" in await run_example(agentls, "commands.md", "blob.get", ID=chat.id, BLOB=artifact["blob"])

    assert agentls.snapshot() == {"table.csv": "a,b"}


async def test_a_skill_a_command_and_an_agent(agentls):
    paths = [".agentls/skills/release/SKILL.md", ".agentls/commands/issue.md", ".agentls/agents/critic.md"]
    agentls.seed(dict(zip(paths, examples("customising.md", "markdown"), strict=True)))

    assert "scripts/bump.sh" in (await say(agentls, await agentls.chat(), "/release 2.0")).text
    assert "Fix issue 12, and" in (await say(agentls, await agentls.chat(), "/issue 12 It crashes")).text
    critic = await say(agentls, await agentls.chat(agent="critic"))
    assert (critic.system.startswith("You review code."), sorted(critic.tools)) == (True, ["glob", "grep", "read"])


async def test_hooks(agentls):
    agentls.configure(example("customising.md", "toml", "hooks.before_tool"))
    agentls.seed({"test_a.py": "def test_it():\n    pass\n"})
    chat = await agentls.chat(mode="edits")
    steps(agentls, [write("a.py", "import os\n"), write("a.pb.go")])

    turn = await chat.send("Go")

    linted, blocked = agentls.model.requests[-1].results
    assert (turn.outcome, len(agentls.model.requests)) == ("completed", 2)
    assert ("F401" in linted, "change the .proto" in blocked) == (True, True)


async def test_a_tool_call_as_text(agentls):
    agentls.configure('providers.scripted.models.test.tool_calls = "text"')
    agentls.seed({"README.md": "A project\n"})
    agentls.model.reply(f"```tool read\n{example('models.md', 'tool read', 'README.md')}```\n")

    [call] = (await (await agentls.chat()).send("Go")).calls

    assert "A project" in call.output
