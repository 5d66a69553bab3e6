"""Loading a `Conversation` and keeping it current. tests/folds holds what each event does to it."""

from contextlib import aclosing

import pytest

from agentls.testing.model import Gate
from agentls_client import Conversation, Delta
from agentls_protocol.messages import Tokens
from tests.helpers.calls import shell
from tests.helpers.turns import play, say

pytestmark = pytest.mark.agentls(in_process=True)


@pytest.fixture
async def chat(agentls):
    return await agentls.chat()


@pytest.fixture
def session(agentls, chat):
    return agentls.client.session(chat.id)


async def follow(session, conversation, until):
    async with aclosing(session.updates(conversation.seq)) as updates:
        async for update in updates:
            conversation.apply(update)
            if until(update):
                return


def ending(type):
    return lambda update: getattr(update, "type", None) == type


def prompts(messages):
    return [message.text for message in messages if message.type == "user"]


async def test_following_can_stop_in_the_middle_of_a_sentence_and_go_on_later(agentls, chat, session):
    gates = [Gate(), Gate()]
    agentls.model.reply("One ", gates[0], "two ", gates[1], "three.")
    await chat.start("Count")
    await chat.events.until_delta("text", "One")
    conversation = await session.conversation()
    [live] = conversation.open_parts.values()

    for gate, word, text in zip(gates, ["two", "three"], ["One ", "One two "], strict=True):
        await follow(session, conversation, lambda update: isinstance(update, Delta))
        assert live.part.text == text
        gate.open()
        await chat.events.until_delta("text", word)
    await follow(session, conversation, ending("run.ended"))

    assert (live.part.text, conversation.open_parts, conversation.session.status) == ("One two three.", {}, "idle")


@pytest.mark.agentls(in_process=False)
async def test_it_stays_current_across_a_crash(agentls, chat, session):
    await play(agentls, chat, shell("touch a"))
    await chat.start("Later", delivery="queue")
    conversation = await session.conversation()
    assert ([ask.command for ask in conversation.asks], len(conversation.inbox)) == (["touch a"], 1)

    async with aclosing(session.updates(conversation.seq)) as updates:
        await chat.call("session.update", title="Renamed")
        conversation.apply(await anext(updates))
        await agentls.kill()
        await agentls.restart()
        while conversation.session.status != "idle":
            conversation.apply(await anext(updates))

    loaded = await session.conversation()
    assert (conversation.session.title, conversation.session.outcome, conversation.asks) == ("Renamed", "failed", [])
    assert (conversation.messages, conversation.inbox) == (loaded.messages, loaded.inbox)


async def test_older_messages_are_loaded_a_page_at_a_time(agentls, chat, session):
    for text in "abc":
        await say(agentls, chat, text)
    conversation = await session.conversation(limit=2)

    pages = [prompts(await session.load_older(conversation, limit=2)) for _ in range(3)]

    assert (pages, prompts(conversation.messages), conversation.has_older) == ([["b"], ["a"], []], list("abc"), False)


async def test_a_rewind_that_overtakes_an_older_page_loses_nothing(agentls, chat, session):
    for text in "abc":
        await say(agentls, chat, text)
    conversation = await session.conversation(limit=2)
    await chat.call("session.rewind", message_id=(await chat.history())[2].id)

    await session.load_older(conversation)
    await follow(session, conversation, ending("session.rewound"))
    await session.load_older(conversation)

    assert conversation.messages == await chat.history()


async def test_usage_is_counted_once_when_the_session_was_loaded_after_its_page(agentls, chat, session):
    agentls.model.reply("Done.", usage=Tokens(input=70))
    await chat.send("Go")
    conversation = Conversation(await session.info())

    await follow(session, conversation, ending("run.ended"))

    assert conversation.session.tokens.input == conversation.messages[-1].tokens.input == 70


async def test_a_repeated_event_is_ignored_and_a_gap_or_another_session_is_refused(agentls, chat, session):
    conversation, other = await session.conversation(), await agentls.client.create_session(agentls.workspace)
    await say(agentls, chat)

    with pytest.raises(ValueError, match="missing"):
        conversation.apply(chat.events.all[-1])
    with pytest.raises(ValueError, match=other.id):
        (await other.conversation()).apply(chat.events.all[-1])
    for event in chat.events.all * 2:
        conversation.apply(event)
    assert conversation.messages == await chat.history()


async def test_a_script_asks_for_mentions_notices_and_built_in_commands(agentls, chat, session):
    agentls.seed({"a.txt": "the contents"})
    agentls.configure('[mcp.broken]\ncommand = ["no-such-program"]')
    for mentions in (False, True):
        agentls.model.reply("Seen.")
        await session.run("Read @a.txt", mentions=mentions)
        assert ("the contents" in agentls.model.requests[-1].text) == mentions

    for include in ([], ["notice"]):
        assert ("notice" in {each.type async for each in session.messages(include=include)}) == bool(include)
    for builtins in (False, True):
        commands = await agentls.client.commands(agentls.workspace, builtins=builtins)
        assert ("compact" in [command.name for command in commands]) == builtins
    assert (await session.prompt("/mode edits")).message == "The mode is now edits."
