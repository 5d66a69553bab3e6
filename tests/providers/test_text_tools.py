"""Tool calls in fenced blocks."""

import pytest

from agentls.testing.model import Drop, Gate
from tests.providers.driver import ask

CALL = '```tool read\n{"path": "a.txt"}\n```'
RUN = [("read", '{"path": "a.txt"}')]
SETTING = 'models.test.tool_calls = "text"'


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        (f"Look:\n{CALL}\nThere.", RUN),
        (f"{CALL}\n\n{CALL}", RUN * 2),
        (CALL.replace("\n", "\r\n"), RUN),
        (f"```python\nx = 1\n```\n{CALL}", RUN),
        (f"````\n{CALL}\n````\n{CALL}", RUN),
        (f"````markdown\n{CALL}\n{CALL}\n````", []),
        (f"```markdown\n{CALL}\n{CALL}\n```", []),
        (f"~~~\n{CALL}\n~~~", []),
        (f"- ````text\n{CALL}\n````", []),
        (f"````{'long ' * 60}\n{CALL}\n````", []),
        (f"````\n{CALL}", []),
        ("".join(f"> {line}\n" for line in CALL.splitlines()), []),
        ("".join(f"    {line}\n" for line in CALL.splitlines()), []),
        (f"Write {CALL}", []),
        ("```tool read``` is how.\n", []),
        ("```toolbox\n{}\n```", []),
    ],
)
async def test_a_block_is_run_unless_it_is_quoted_however_the_text_is_split(model, text, calls):
    (flush := Gate()).open()  # each character then comes in a read of its own
    for deltas in ([text], [piece for character in text for piece in (character, flush)]):
        model.reply(*deltas)
        heard = await ask(model.settings() + SETTING)
        assert [(name, arguments.strip()) for name, arguments in heard.calls] == calls
        assert calls or heard.text == text


async def test_a_block_is_not_run_when_the_stream_is_cut_within_it(model):
    model.reply(CALL[:-1], Drop())
    model.reply(CALL[:-3], finish="length")
    assert [(await ask(model.settings() + SETTING)).calls for _ in range(2)] == [[], []]


async def test_without_the_setting_a_block_is_only_text(model):
    model.reply(CALL)
    assert (await ask(model.settings())).text == CALL


@pytest.mark.agentls(in_process=True)
async def test_a_model_without_tool_calling_reads_a_file(agentls, wire):
    agentls.use_wire(wire)
    agentls.configure(f"providers.scripted.{SETTING}")
    agentls.seed({"a.txt": "alpha\n"})
    agentls.model.reply(f"Reading.\n{CALL}")
    agentls.model.reply("It says alpha.")
    assert (await (await agentls.chat()).send("Read it.")).text == "It says alpha."
    request = agentls.model.requests[-1]
    assert (request.tools, request.calls) == ([], [])
    assert "## read" in request.system
    (_, said), (role, result) = request.messages[-2:]
    assert "```tool read" in said
    assert (role, "alpha" in result) == ("user", True)


@pytest.mark.agentls(in_process=True)
@pytest.mark.parametrize(
    "block", ["```tool write\n{path: a}\n```", '```tool write\n{"path": "a", "content": ""}', "```tool\n{}\n```"]
)
async def test_a_malformed_block_goes_back_as_an_error(agentls, block):
    agentls.configure(f"providers.scripted.{SETTING}")
    agentls.model.reply(block)
    agentls.model.reply("Sorry.")
    turn = await (await agentls.chat(mode="all")).send("Write.")
    assert (turn.text, [call.status for call in turn.calls], agentls.snapshot()) == ("Sorry.", ["failed"], {})
    assert agentls.model.requests[-1].messages[-1][1].startswith("Error from")
