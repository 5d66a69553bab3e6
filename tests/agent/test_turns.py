import pytest

from agentls.testing.model import Call, Gate, Hosted, Raw, Reasoning, Reply
from tests.helpers.calls import read, shell
from tests.helpers.checks import in_process, refused
from tests.helpers.views import outcomes, said

pytestmark = in_process

NUMBER = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


async def test_a_turn_reads_edits_runs_and_answers(agentls):
    agentls.seed({"a.py": "print(1)\n"})
    agentls.model.reply("Looking.", read("a.py"))
    agentls.model.reply(Call("edit", {"path": "a.py", "old_string": "1", "new_string": "2"}), shell("cat a.py"))
    agentls.model.reply("It prints ", "2 now.")
    chat = await agentls.chat(mode="all")

    turn = await chat.send("Make it print 2")

    assert (turn.outcome, turn.text, outcomes(turn)) == ("completed", "It prints 2 now.", ["completed"] * 3)
    assert "print(2)" in agentls.model.requests[-1].results[-1]
    assert agentls.snapshot() == {"a.py": "print(2)\n"}


async def test_parts_keep_their_order_and_text_blocks_stay_apart(agentls):
    agentls.use_wire("anthropic")
    agentls.model.reply(Reasoning("hm"), "one", Call("glob", {"pattern": "*"}), "two")
    agentls.model.reply("Done.")
    chat = await agentls.chat()

    await chat.send("Go")

    parts = (await chat.history())[1].parts
    assert [(part.type, getattr(part, "text", None)) for part in parts] == [
        ("reasoning", "hm"),
        ("text", "one"),
        ("tool", None),
        ("text", "two"),
    ]


@pytest.mark.parametrize(
    "event",
    [
        '{"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}',
        '{"type":"content_block_delta","index":7,"delta":{"type":"text_delta","text":"x"}}',
    ],
    ids=["a second start", "a delta before its start"],
)
async def test_a_stream_that_breaks_the_part_grammar_fails_the_step(agentls, event):
    agentls.use_wire("anthropic")
    agentls.model.reply("Hello", Raw(f"data: {event}\n\n".encode()), "more")
    chat = await agentls.chat()

    turn = await chat.send("Go")

    assert (turn.outcome, turn.error.type, turn.text) == ("failed", "provider.invalid-output", "Hello")


async def test_a_switch_during_a_step_applies_from_the_next_and_shows_in_the_history(agentls):
    agentls.model.reply(gate := Gate(), Call("write", {"path": "a.txt", "content": "x"}))
    agentls.model.reply("Done.")
    chat = await agentls.chat(mode="all")
    await chat.start("Go")
    await gate.reached()

    await chat.call("session.update", agent="plan", model="scripted/other")
    gate.open()
    turn = await chat.wait()

    first, second = agentls.model.requests
    assert outcomes(turn) == ["completed"]
    assert [(r.model, "write" in r.tools, "planning" in r.system) for r in (first, second)] == [
        ("test", True, False),
        ("other", False, True),
    ]
    assert [(m.agent, m.model) for m in (await chat.history())[1:]] == [
        ("build", "scripted/test"),
        ("plan", "scripted/other"),
    ]


async def test_an_agent_that_is_gone_fails_the_run_before_any_request(agentls):
    agentls.seed({".agentls/config.toml": "[agents.mine]\nsteps = 9\n"})
    chat = await agentls.chat(agent="mine")
    (agentls.workspace / ".agentls/config.toml").unlink()

    turn = await chat.send("Go")

    assert (turn.outcome, turn.error.type, agentls.model.requests) == ("failed", "agent.unknown", [])


async def test_an_agent_brings_its_own_prompt_model_and_tools(agentls):
    agentls.configure('[agents.mine]\nprompt = "Be terse."\nmodel = "scripted/small"\ntools = ["read", "g*"]')
    agentls.model.reply(shell("true"))
    agentls.model.reply("Done.")

    turn = await (await agentls.chat(agent="mine", mode="all")).send("Go")

    request = agentls.model.requests[0]
    assert (request.model, request.tools) == ("small", ["read", "grep", "glob"])
    assert request.system.startswith("Be terse.\n\nWorkspace:")
    assert outcomes(turn) == ["tool.unknown"]


async def test_each_model_family_has_its_prompt(agentls):
    agentls.model.respond(lambda request: Reply("Hi."))
    for model in ("claude-x", "gpt-5", "gemini-x", "llama"):
        await (await agentls.chat(model=f"scripted/{model}")).send("Go")

    assert len({request.system for request in agentls.model.requests}) == 4


async def test_a_session_follows_the_settings_until_its_model_is_chosen(agentls):
    agentls.model.respond(lambda request: Reply("Hi."))
    following, chosen = await agentls.chat(), await agentls.chat(model="scripted/test")

    agentls.configure('model = "scripted/new"')
    await following.send("Go")
    await chosen.send("Go")

    assert [request.model for request in agentls.model.requests] == ["new", "test"]
    assert (await following.call("session.get"))["model"] == "scripted/new"


async def test_the_last_allowed_step_forbids_tools_and_new_input_resets_the_allowance(agentls):
    agentls.configure("[agents.build]\nsteps = 2")
    agentls.seed({"a.txt": "a"})
    agentls.model.reply(read())
    agentls.model.reply("So far so good.", shell("touch ran"))
    agentls.model.reply("Done.")
    chat = await agentls.chat(mode="all")

    turn = await chat.send("Go")

    assert (turn.outcome, turn.text, outcomes(turn)) == (
        "step-limit",
        "So far so good.",
        ["completed", "tool.forbidden"],
    )
    assert "ran" not in agentls.snapshot()
    assert (await chat.send("More")).outcome == "completed"
    assert [(r.forbids_tools, "step limit" in said(r)) for r in agentls.model.requests] == [
        (False, False),
        (True, True),
        (False, False),
    ]


async def test_retries_spend_the_step_allowance(agentls):
    agentls.configure("[agents.build]\nsteps = 2")
    agentls.model.fail(500, "oops")
    agentls.model.reply("Summary.")

    turn = await (await agentls.chat()).send("Go")

    assert (turn.outcome, agentls.model.requests[1].forbids_tools) == ("step-limit", True)


async def test_the_same_call_with_the_same_result_three_times_is_no_progress(agentls):
    agentls.seed({"a.txt": "a"})
    agentls.model.respond(lambda request: Reply(read()))

    turn = await (await agentls.chat()).send("Go")

    assert (turn.outcome, len(agentls.model.requests)) == ("no-progress", 3)


@pytest.mark.parametrize("command", ["sleep 0", "echo x >> count; wc -l count"], ids=["it waits", "its result changes"])
async def test_a_repeated_call_is_progress_if(agentls, command):
    for _ in range(4):
        agentls.model.reply(shell(command))
    agentls.model.reply("Done.")

    assert (await (await agentls.chat(mode="all")).send("Go")).outcome == "completed"


async def test_a_hosted_tool_is_recorded_replayed_and_causes_no_step(agentls):
    agentls.use_wire("anthropic")
    agentls.model.reply(Hosted("web_search", {"query": "q"}, result="found"), "Here.")
    agentls.model.reply("Again.")
    chat = await agentls.chat()

    turn = await chat.send("Go")

    assert [(call.hosted, call.status, call.title) for call in turn.calls] == [(True, "completed", "q")]
    assert (turn.outcome, len(agentls.model.requests)) == ("completed", 1)
    await chat.send("More")
    assert agentls.model.requests[1].calls == [("web_search", {"query": "q"})]


@pytest.mark.parametrize(("finish", "outcome"), [("stop", "completed"), (None, "failed")])
async def test_a_hosted_tool_with_no_result_fails_and_takes_the_step_along_only_without_a_finish(
    agentls, finish, outcome
):
    agentls.use_wire("anthropic")
    agentls.model.reply("Searching.", Hosted("web_search", {"query": "q"}), finish=finish)
    agentls.model.reply("Fine.")
    chat = await agentls.chat()

    turn = await chat.send("Go")

    assert (turn.outcome, outcomes(turn)) == (outcome, ["tool.result-missing"])
    assert (await chat.send("More")).outcome == "completed"


async def test_a_provider_that_keeps_pausing_is_given_up_on(agentls):
    agentls.use_wire("anthropic")
    agentls.model.respond(lambda request: Reply("Still at it.", finish="pause"))

    turn = await (await agentls.chat()).send("Go")

    assert (turn.outcome, turn.error.type) == ("failed", "provider.invalid-output")
    assert 1 < len(agentls.model.requests) < 10


async def test_with_an_output_schema_only_a_valid_submission_completes(agentls):
    agentls.model.reply("It is four.")
    agentls.model.reply(Call("submit", {"n": "four"}))
    agentls.model.reply(Call("submit", {"n": 4}))

    turn = await (await agentls.chat()).send("2 + 2?", output_schema=NUMBER)

    _, reminded, corrected = agentls.model.requests
    assert (turn.outcome, turn.output) == ("completed", {"n": 4})
    assert "submit tool" in said(reminded)
    assert "'four' is not of type 'integer'" in corrected.results[-1]


async def test_a_result_that_is_no_object_travels_inside_one(agentls):
    agentls.model.reply(Call("submit", {"result": [1]}))
    schema = {"type": "array", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "integer"}}}

    assert (await (await agentls.chat()).send("List", output_schema=schema)).output == [1]


@pytest.mark.parametrize(
    ("reply", "error"),
    [(lambda n: Reply("No."), "output.missing"), (lambda n: Reply(Call("submit", {"n": str(n)})), "output.invalid")],
)
async def test_getting_a_valid_submission_cannot_loop(agentls, reply, error):
    agentls.model.respond(lambda request: reply(len(request.raw)))

    turn = await (await agentls.chat()).send("2 + 2?", output_schema=NUMBER)

    assert (turn.outcome, turn.error.type, turn.output) == ("failed", error, None)


async def test_a_resumed_turn_drops_the_schema_of_a_steer_that_was_rewound(agentls):
    agentls.model.fail(401, "Bad key")
    agentls.model.reply("Plain.")
    chat = await agentls.chat()
    await chat.start("Go", run=False)
    await chat.send("As JSON", id="steer", output_schema={"type": "object"})

    await chat.call("session.rewind", message_id="steer")

    assert await chat.call("session.resume") == {"outcome": "completed", "text": "Plain."}


async def test_a_resumed_turn_keeps_its_output_schema(agentls):
    agentls.model.fail(401, "bad key")
    agentls.model.reply(Call("submit", {"n": 4}))
    chat = await agentls.chat()
    await chat.send("2 + 2?", output_schema=NUMBER)

    assert (await chat.call("session.resume"))["output"] == {"n": 4}


@pytest.mark.parametrize(
    "schema", [{"type": "nonsense"}, {"$ref": "#/nowhere"}, {"$ref": "other.json"}, {"$schema": []}]
)
async def test_a_bad_output_schema_is_refused(agentls, schema):
    chat = await agentls.chat()

    with refused("schema.invalid"):
        await chat.start("Go", output_schema=schema)

    assert (await chat.call("input.list"))["items"] == []
