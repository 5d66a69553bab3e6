import pytest

from agentls.testing.model import Call, Drop, Failure, Gate, Raw, Reply
from agentls_protocol.messages import Tokens
from tests.helpers.calls import read
from tests.helpers.checks import in_process
from tests.helpers.views import prompts, said

pytestmark = in_process

OVERFLOW = Failure(400, "This model's maximum context length is 8192 tokens.", code="context_length_exceeded")


def is_summary(request):
    return "## Objective" in request.system


async def long_chat(agentls, *, window=None, turns=4):
    """Each turn reads a file of about 1,000 tokens."""
    if window:
        agentls.configure(f"[providers.scripted.models.test]\ncontext = {window}")
    chat = await agentls.chat(mode="all")
    for number in range(turns):
        agentls.seed({f"{number}.txt": f"contents{number} lorem ipsum\n" * 150})
        agentls.model.reply(read(f"{number}.txt"))
        agentls.model.reply(f"answer{number}")
        await chat.send(f"prompt{number}")
    agentls.model.requests.clear()
    return chat


async def fill(agentls, chat, tokens):
    agentls.model.reply("Full.", usage=Tokens(input=tokens))
    await chat.send("fill")
    agentls.model.requests.clear()


async def compact(chat):
    return await chat.call("session.wait", input_id=(await chat.call("session.compact"))["id"])


async def test_near_the_window_older_history_is_summarised_and_the_rest_stays_verbatim(agentls):
    chat = await long_chat(agentls, window=20_000)
    await fill(agentls, chat, 19_000)
    agentls.model.reply("THE SUMMARY")
    agentls.model.reply("Done.")

    turn = await chat.send("latest")

    summary, after = agentls.model.requests
    assert turn.outcome == "completed" and is_summary(summary) and summary.tools == []
    assert all(
        f"## {heading}" in summary.system for heading in ("Constraints", "Done", "Files", "Open work", "Live jobs")
    )
    assert "contents0" in summary.text and "contents3" not in summary.text
    assert "contents0" not in after.text and "contents3" in after.results[-1]
    assert said(after).startswith("prompt0") and "THE SUMMARY" in said(after) and said(after).endswith("latest")
    assert await prompts(chat) == ["prompt0", "prompt1", "prompt2", "prompt3", "fill", "latest"]


async def test_what_came_since_the_last_count_is_estimated(agentls):
    chat = await long_chat(agentls, window=20_000)
    await fill(agentls, chat, 15_000)
    agentls.model.respond(lambda request: Reply("Fine."))

    await chat.send("word " * 2000)

    assert [is_summary(request) for request in agentls.model.requests] == [True, False]


async def test_a_summary_builds_on_the_last_and_is_told_only_of_what_is_alive(agentls):
    chat = await long_chat(agentls)
    agentls.model.reply("FIRST SUMMARY")
    await compact(chat)
    agentls.model.reply(Call("shell", {"command": "sleep 300", "background": True}))
    agentls.model.respond(lambda request: Reply("SECOND SUMMARY" if is_summary(request) else "Fine."))
    await chat.send("Start it")

    await compact(chat)
    await chat.send("Next")

    first, second = filter(is_summary, agentls.model.requests)
    assert "<live>\nNone." in first.text
    assert "FIRST SUMMARY" in second.text and "sleep 300" in second.text.rpartition("<live>")[2]
    assert "FIRST SUMMARY" not in agentls.model.requests[-1].text


async def test_compaction_starts_a_new_epoch(agentls):
    agentls.seed({"AGENTS.md": "Old rules."})
    chat = await long_chat(agentls)
    agentls.seed({"AGENTS.md": "New rules."})
    agentls.model.respond(lambda request: Reply("Fine."))
    await chat.send("Noted?")

    await compact(chat)
    await chat.send("Next")

    request = agentls.model.requests[-1]
    assert "New rules." in request.system and request.text.count("rules.") == 1


async def test_an_overflow_forces_one_compaction_and_one_retry(agentls):
    chat = await long_chat(agentls)
    agentls.model.queue(OVERFLOW, Reply("SUMMARY"), Reply("Done."), Reply("More."))

    turn = await chat.send("Go")

    assert (turn.outcome, "step.failed" in chat.events.types) == ("completed", False)
    assert [message.type for message in (await chat.history())[-3:]] == ["user", "compaction", "assistant"]
    await chat.send("Next")
    assert said(agentls.model.requests[-1], "assistant").endswith("Done.")


@pytest.mark.parametrize(
    "script",
    [[OVERFLOW, Reply("SUMMARY"), OVERFLOW], [OVERFLOW, Failure(401, "bad key")]],
    ids=["a second overflow", "a failed summary"],
)
async def test_the_step_fails_with_the_overflow_after(agentls, script):
    chat = await long_chat(agentls)
    agentls.model.queue(*script)

    turn = await chat.send("Go")

    assert (turn.error.type, len(agentls.model.requests)) == ("provider.context-overflow", len(script))


async def test_an_overflow_after_output_is_not_retried(agentls):
    chat = await long_chat(agentls, turns=1)
    agentls.model.reply("Partial", Raw(b'data: {"error":{"code":"context_length_exceeded","message":"too long"}}\n\n'))

    turn = await chat.send("Go")

    assert (turn.error.type, len(agentls.model.requests)) == ("provider.context-overflow", 1)


async def test_a_prompt_that_never_fitted_does_not_wedge_the_session(agentls):
    agentls.model.respond(lambda request: OVERFLOW if len(request.raw) > 60_000 else Reply("Fine."))
    chat = await agentls.chat()

    await chat.send("word " * 50_000)

    assert (await chat.send("Something short")).outcome == "completed"


@pytest.mark.parametrize(
    ("summary", "error"),
    [
        (Failure(401, "bad key"), "provider.auth"),
        (Reply(" "), "compaction.empty"),
        (Reply("long " * 20_000), "compaction.no-room"),
        (Reply("Half a sum", finish="length"), "provider.invalid-output"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_required_compaction_that_fails_stops_the_run(agentls, summary, error):
    chat = await long_chat(agentls, window=20_000)
    await fill(agentls, chat, 19_000)
    agentls.model.queue(summary)

    turn = await chat.send("Go")

    assert (turn.outcome, turn.error.type, len(agentls.model.requests)) == ("failed", error, 1)
    assert [outcome.error.type for outcome in chat.events.compactions] == [error]


async def test_history_too_long_for_one_request_is_summarised_in_pieces(agentls):
    chat = await long_chat(agentls, turns=10)
    agentls.model.respond(lambda request: OVERFLOW if len(request.raw) > 9000 else Reply("SO FAR"))

    assert (await compact(chat))["outcome"] == "completed"

    accepted = [request.text for request in agentls.model.requests if len(request.raw) <= 9000]
    assert len(accepted) > 1 and all("SO FAR" in text for text in accepted[1:])
    assert all(f"answer{number}" in "".join(accepted) for number in range(4))


async def test_a_summary_request_is_retried_and_its_usage_counts(agentls):
    chat = await long_chat(agentls, turns=1)
    before = (await chat.call("session.get"))["tokens"]["input"]
    agentls.model.queue(Reply("Half", Drop()), Reply("SUMMARY", usage=Tokens(input=500)))

    assert await compact(chat) == {"outcome": "completed", "text": "SUMMARY"}
    assert (await chat.call("session.get"))["tokens"]["input"] == before + 500


@pytest.mark.parametrize("summary", [Reply("SUMMARY"), Failure(401, "bad key")], ids=["succeeds", "fails"])
async def test_manual_compaction_is_one_barrier_that_releases_later_input_whether_it(agentls, summary):
    chat = await long_chat(agentls, turns=1)
    agentls.model.queue(Reply(gate := Gate(), "Done."), summary, Reply("After."))
    await chat.start("Go")
    await gate.reached()

    assert await chat.call("session.compact") == await chat.call("session.compact")
    await chat.start("later")
    gate.open()

    assert (await chat.wait()).text == "After."
    assert [(is_summary(r), "later" in said(r)) for r in agentls.model.requests] == [
        (False, False),
        (True, False),
        (False, True),
    ]


async def test_with_no_history_there_is_nothing_to_compact(agentls):
    result = await compact(await agentls.chat())

    assert (result["error"]["type"], agentls.model.requests) == ("compaction.unavailable", [])
    assert not result["ending"].get("remedies")


async def test_a_compaction_settles_when_interrupted_and_when_it_cannot_start(agentls):
    chat = await long_chat(agentls, turns=1)
    agentls.model.reply("Sum", gate := Gate())
    await chat.call("session.compact")
    await gate.reached()

    await chat.call("session.interrupt")
    (agentls.home / "config.toml").write_text("not toml")
    await compact(chat)

    assert [m.error.type for m in await chat.history() if m.type == "compaction"] == ["aborted", "config.invalid"]


async def test_the_context_is_reported_by_part(agentls):
    chat = await long_chat(agentls, window=50_000, turns=2)
    await fill(agentls, chat, 9000)

    usage = await chat.call("session.usage")

    assert (usage.pop("total"), usage.pop("window"), usage.pop("images"), usage.pop("providerState")) == (
        9000,
        50_000,
        0,
        0,
    )
    assert (
        usage["toolResults"] > 1500 and usage["toolSchemas"] > usage["system"] > usage["toolCalls"] > 0 < usage["text"]
    )
    session = await chat.call("session.get")
    assert (session["contextTokens"], session["contextWindow"]) == (9000, 50_000)
