"""What open models and their servers do otherwise: templates, text-only models, and markup left in the text."""

import base64

import anyio
import pytest

from agentls.testing.model import WIRES, Drop, Failure, Gate, Reply
from tests.helpers.calls import picture, read
from tests.helpers.checks import in_process
from tests.helpers.turns import compact, say, steps
from tests.helpers.views import notices

IMAGE = {"type": "image", "data": base64.b64encode(picture()).decode(), "mediaType": "image/png"}
STRAY = '<tool_call>\n{"name": "read", "arguments": {"path": "a.txt"}}\n</tool_call>'


async def interrupt(agentls, chat, text):
    agentls.model.reply(gate := Gate())
    await chat.start(text)
    await gate.reached()
    await chat.call("session.interrupt")
    await chat.wait()


async def test_a_template_that_wants_turns_gets_them_from_its_first_refusal_on(agentls):
    agentls.model.alternate_roles = True
    chat = await agentls.chat()
    await interrupt(agentls, chat, "One.")
    await interrupt(agentls, chat, "Two.")

    [(role, text)] = (await say(agentls, chat, "Three.")).messages
    assert (role, text.index("One.") < text.index("Two.") < text.index("Three.")) == ("user", True)
    assert len(agentls.model.requests) == 4
    assert "retry.scheduled" not in chat.events.types


async def test_a_template_with_no_place_for_results_gets_calls_as_text(agentls):
    agentls.seed({"a.txt": "hello"})
    refusal = Failure(400, "Conversation roles must alternate user/assistant/user/assistant/...")
    agentls.model.reply(read())
    agentls.model.respond(lambda request: refusal if request.results else Reply("Done."))
    chat = await agentls.chat()

    assert (await chat.send("Read it.")).outcome == "completed"
    assert "hello" in agentls.model.requests[-1].messages[-1][1]
    assert "calls tools as text" in notices(chat)[0]


@pytest.mark.parametrize(
    ("wire", "status", "said"),
    [
        ("openai-chat", 400, "System role not supported"),
        ("openai-chat", 500, "Jinja Exception: Conversation roles must alternate user/assistant/user/assistant/..."),
        (
            "openai-chat",
            400,
            'Error rendering prompt with jinja template: "Only user and assistant roles are supported!"',
        ),
        ("openai-responses", 400, "Unsupported value: 'messages[0].role' does not support 'system' with this model."),
        ("anthropic", 400, "This model doesn't support system messages."),
        ("gemini", 400, "Developer instruction is not enabled for models/gemma-3-27b-it"),
    ],
)
@pytest.mark.agentls(shared=True)
async def test_a_template_with_no_system_role_gets_the_system_prompt_from_the_user(agentls, wire, status, said):
    agentls.use_wire(wire)
    agentls.seed({"AGENTS.md": "Use tabs."})
    agentls.model.respond(lambda request: Failure(status, said) if request.system else Reply("Done."))
    chat = await agentls.chat(model=f"scripted/no-system-{len(said)}")

    assert (await chat.send("Go.")).text == "Done."
    (first, instructions), (second, _), (third, prompt) = agentls.model.requests[-1].messages
    assert (first, second, third, prompt) == ("user", "assistant", "user", "Go.")
    assert "Use tabs." in instructions


@pytest.mark.agentls(shared=True)
async def test_a_template_that_raises_is_not_waited_for(agentls):
    agentls.model.fail(500, "Error: Jinja Exception: No user query found in messages.")
    turn = await (await agentls.chat()).send("Go.", patience=3600)

    assert (turn.error.type, len(agentls.model.requests)) == ("provider.invalid-request", 1)


@pytest.mark.agentls(shared=True)
async def test_a_refusal_that_names_no_cause_costs_the_images_only_if_they_were_it(agentls):
    refusal = Failure(400, "Param Incorrect")
    agentls.model.queue(refusal, refusal, refusal, Reply("Blind."), Reply("Still."))
    chat = await agentls.chat()

    assert (await chat.send("What is this?", attachments=[IMAGE])).outcome == "failed"
    assert notices(chat) == []
    assert [(await chat.send("Again.")).text for _ in range(2)] == ["Blind.", "Still."]
    assert [len(request.images) for request in agentls.model.requests] == [1, 0, 1, 0, 0]
    assert "refused an image" in notices(chat)[0]


@pytest.mark.parametrize("wire", WIRES)
async def test_a_text_only_model_goes_on_without_the_image_and_another_model_still_gets_it(
    agentls, obliging_model, wire
):
    agentls.use_wire(wire)
    agentls.model.text_only = True
    chat = await agentls.chat()

    assert (await chat.send("What is this?", attachments=[IMAGE])).outcome == "completed"
    assert "An image is left out" in agentls.model.requests[-1].text
    assert "refused an image" in notices(chat)[0]
    if wire == WIRES[0]:
        await agentls.restart()
    await chat.send("And now?")
    agentls.model.text_only = False
    await chat.call("session.update", model="scripted/seeing")
    await chat.send("And you?")
    assert [len(request.images) for request in agentls.model.requests] == [1, 0, 0, 1]


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (500, "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj"),
        (404, "No endpoints found that support image input"),
        (400, "messages[3].content must be a string"),
        (400, "Could not process image"),
    ],
)
@pytest.mark.agentls(shared=True)
async def test_an_image_from_a_tool_that_is_refused_does_not_stop_the_next_one(agentls, status, said):
    agentls.seed({"a.png": picture(), "b.png": picture()})
    agentls.model.queue(Reply(read("a.png")), Failure(status, said), Reply(read("b.png")), Reply("Red."))

    assert (await (await agentls.chat()).send("Look.")).text == "Red."
    assert [len(request.images) for request in agentls.model.requests] == [0, 1, 0, 1]


@pytest.mark.agentls(shared=True)
async def test_the_user_is_told_of_an_image_that_the_settings_leave_out(agentls, obliging_model):
    agentls.configure("providers.scripted.models.test.images = false")
    chat = await agentls.chat()
    await chat.send("What is this?", attachments=[IMAGE])

    assert notices(chat) == ["scripted/test takes no images, so it goes on without them."]


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.agentls(shared=True)
async def test_text_before_a_lone_closing_tag_is_reasoning_and_next_time_streams_as_that(agentls, wire):
    agentls.use_wire(wire)
    chat = await agentls.chat(model=f"scripted/unopened-{WIRES.index(wire)}")
    for kind, thought in [("text", "Two and two."), ("reasoning", "Three and one.")]:
        agentls.model.reply(thought, gate := Gate(), "</th", "ink>\n\n", "Four.")
        await chat.start("Add.")
        await chat.events.until_delta(kind, thought)
        gate.open()

        assert (await chat.wait()).text == "Four."
        parts = [part for part in (await chat.history())[-1].parts if part.text]
        assert [(part.type, part.text) for part in parts] == [("reasoning", thought), ("text", "Four.")]

    agentls.model.reply("Plainly ", "five.")
    assert (await chat.send("Add.")).text == "Plainly five."
    agentls.model.reply("The summary is next.", "</think>", "SUMMARY")
    assert (await compact(chat))["text"] == "SUMMARY"


async def test_run_prints_only_the_answer_of_a_model_that_starts_by_thinking(agentls):
    agentls.configure("providers.scripted.models.test.starts_thinking = true")
    agentls.model.reply("Two and two.", "</think>", "Four.")

    assert (await agentls.run("run", "Add.")).stdout == "Four.\n"


async def test_a_pipe_gets_only_the_answer_of_an_unknown_model_that_starts_by_thinking(agentls):
    chat = await agentls.chat()
    agentls.model.reply("Two and two.", gate := Gate(), "</think>", "Four.")

    async def go_on():
        await chat.events.until_delta("text", "Two and two.")
        gate.open()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(go_on)
        assert (await agentls.run("run", "-s", chat.id, "Add.")).stdout == "Four.\n"


@pytest.mark.parametrize(
    "text",
    [
        f"I will look.\n{STRAY}",
        "<function=read>\n<parameter=path>a.txt</parameter>\n</function>",
        "<tool_call>read<arg_key>path</arg_key><arg_value>a.txt</arg_value></tool_call>",
        '<function_calls>\n<invoke name="read">\n<parameter name="path">a.txt</parameter>',
        '[TOOL_CALLS]read[ARGS]{"path": "a.txt"}',
        '<|python_tag|>{"name": "read"}',
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.read:0",
        "<\uff5ctool\u2581calls\u2581begin\uff5c>",
        '<|channel|>commentary to=functions.read <|constrain|>json<|message|>{"path": "a.txt"}',
        '{"name": "read", "parameters": {"path": "a.txt"}}',
        f"```python\nx = 1\n```\n{STRAY}",
    ],
)
@pytest.mark.agentls(shared=True)
async def test_a_call_that_is_left_in_the_text_is_asked_for_again(agentls, text):
    agentls.seed({"a.txt": "hello"})
    steps(agentls, text, read(), "Done.")
    turn = await (await agentls.chat()).send("Read it.")

    assert (turn.outcome, turn.text, len(turn.calls)) == ("completed", "Done.", 1)
    assert "nothing was run" in agentls.model.requests[1].messages[-1][1]


@pytest.mark.parametrize(
    "text",
    [
        f"Qwen writes:\n\n```xml\n{STRAY}\n```\n",
        'It writes `<tool_call>{"name": "read"}</tool_call>` for that.',
        "The parser looks for <tool_call> and then for its end.",
        "It is between <tool_call> and </tool_call>.",
        "The opening tag is <tool_call>",
        "Put it in <tool_call>`s place, or in <tool_call> `tags`.",
        '> <tool_call>{"name": "read"}',
        '{"name": "Ada", "arguments": {"for": 1}}',
    ],
)
@pytest.mark.agentls(shared=True)
async def test_an_answer_that_quotes_a_call_is_an_answer(agentls, text):
    agentls.model.reply(text)
    turn = await (await agentls.chat()).send("Explain.")

    assert (turn.outcome, turn.text) == ("completed", text)


@pytest.mark.parametrize(
    ("first", "second", "answer"),
    [
        (STRAY[:20], STRAY[20:], "Asked again."),
        ("It writes:\n```\n", f"{STRAY}\n```", f"It writes:\n```\n{STRAY}\n```"),
        ("Two and ", "two.</think>Four.", "Four."),
        ("Hm.</think>It is fo", "Go on.</think>ur.", "It is four."),
    ],
    ids=["a call", "a quoted call", "reasoning", "an answer after reasoning"],
)
@pytest.mark.parametrize("cut", ["limit", "stream"])
@in_process
async def test_markup_counts_across_a_cut(agentls, cut, first, second, answer):
    agentls.model.queue(Reply(first, finish="length") if cut == "limit" else Reply(first, Drop()))
    steps(agentls, second, *([answer] if answer == "Asked again." else []))

    assert (await (await agentls.chat()).send("Go.", patience=60)).text == answer


@pytest.mark.agentls(shared=True)
async def test_a_model_that_keeps_leaving_calls_in_the_text_fails_the_turn_with_the_cure(agentls):
    agentls.model.respond(lambda request: Reply(STRAY))
    chat = await agentls.chat()
    turn = await chat.send("Read it.")

    assert (turn.error.type, len(agentls.model.requests)) == ("provider.invalid-output", 3)
    assert 'tool_calls = "text"' in turn.error.message
    assert (await chat.send("Again.", limits={"steps": 1})).outcome == "step-limit"
