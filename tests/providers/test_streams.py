"""Streams that are odd or broken. All the traffic here is synthetic."""

import json

import pytest

from agentls.providers.sse import MAX_EVENT
from agentls.providers.transcript import Transcript
from agentls.providers.types import UserEntry
from agentls.testing.model import Call, Drop, Hosted, Raw, Reasoning, Response, Tokens
from tests.providers.driver import PREAMBLE, ask, events, model_from

HTML = "<html><style>p {}</style><h1>502 Bad&nbsp;Gateway</h1>\n<p>nginx</p></html>"
JSON = {"content-type": "application/json"}


def chat(*deltas, finish="stop"):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    return events(*chunks, {"choices": [{"delta": {}, "finish_reason": finish}]}, "[DONE]")


def calls(*pieces):
    def call(index, call_id, name, arguments):
        fields = {"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}
        return {"tool_calls": [{key: value for key, value in fields.items() if value is not None}]}

    return [call(*piece) for piece in pieces]


def gemini(*parts, finish="STOP"):
    chunks = [{"candidates": [{"content": {"parts": [part]}}]} for part in parts]
    return events(*chunks, {"candidates": [{"finishReason": finish}]})


async def hear(model, wire, body, **options):
    model.queue(Response(body, **options))
    return await ask(model.settings(wire))


async def test_unknown_events_and_comments_are_passed_over(model, wire):
    noise = b': hello\n\nid: 7\nretry: 5\n\nevent: novel\ndata: {"type": "novel"}\n\ndata: ping\n\ndata: 3\n\ndata:\n\n'
    model.reply(Raw(noise), "a", Raw(noise), "b")
    assert (await ask(model.settings(wire))).said("text") == ["ab"]


async def test_an_error_inside_a_200_keeps_its_sentence_and_what_came_before(model, wire):
    model.reply("So far", Raw(events({"error": {"message": "Try later.", "type": "overloaded_error"}}).encode()))
    heard = await ask(model.settings(wire))
    assert (heard.text, heard.error.kind, heard.error.message) == ("So far", "server", "Try later.")


@pytest.mark.parametrize(
    ("response", "kind", "sentence"),
    [
        (Response(HTML, status=502), "server", "502 Bad Gateway nginx"),
        (Response(HTML), "invalid-output", "502 Bad Gateway nginx"),
        (Response("upstream connect error", status=503), "server", "upstream connect error"),
        (Response("", status=500), "server", "HTTP 500"),
        (Response("", status=307, headers={"location": "/elsewhere"}), "no-route", "HTTP 307"),
        (Response('{"error": {"message": "No.", "code": 429}}', headers=JSON), "rate-limit", "No."),
        (Response('{\n "error": {\n  "message": "No.",\n  "code": 503\n }\n}\n'), "server", "No."),
        (Response('{"status": "ok"}', headers=JSON), "invalid-output", '"ok"'),
        (Response("event: error\ndata: Out of memory.\n\n"), "unknown", "Out of memory."),
        (Response('error: {"code": 500, "message": "No slot."}\n\n'), "server", "No slot."),
        (Response("data: {not json\n\n"), "invalid-output", "{not json"),
        (Response("data: " + "[" * 100_000 + "\n\n"), "invalid-output", "[[["),
        (Response(""), "transport", "ended before"),
        (Response('data: {"type": "ha'), "transport", "ended before"),
        (Response("x" * 9, headers={"content-encoding": "gzip"}), "transport", "broke"),
    ],
    ids=range(15),
)
async def test_a_body_that_is_no_reply_is_a_typed_failure(model, wire, response, kind, sentence):
    model.queue(response)
    error = (await ask(model.settings(wire))).error
    assert error.kind == kind
    assert sentence in error.message
    assert len(error.message) < 2500


async def test_a_stream_that_ends_in_good_order_but_too_soon_is_a_failure(model, wire):
    model.reply("Half", finish=None)
    heard = await ask(model.settings(wire))
    assert (heard.text, heard.error.kind) == ("Half", "transport")


@pytest.mark.parametrize("body", [b"data: " + b"x" * MAX_EVENT, (b"data: " + b"x" * 4000 + b"\n") * 4200], ids=range(2))
async def test_an_endless_line_or_event_is_given_up(model, body):
    assert (await hear(model, "openai-chat", body)).error.kind == "invalid-output"


@pytest.mark.parametrize(
    ("wire", "event"),
    [
        ("openai-chat", {"choices": [{"delta": {"content": 5}}]}),
        ("openai-chat", {"choices": "none"}),
        ("openai-responses", {"type": "response.output_item.added", "item": {}}),
        ("anthropic", {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "early"}}),
        ("gemini", {"candidates": [{"content": {"parts": [7]}}]}),
        ("gemini", {"candidates": [{"groundingMetadata": {"groundingChunks": ["x"]}, "finishReason": "STOP"}]}),
    ],
)
async def test_an_event_of_the_wrong_shape_is_invalid_output(model, wire, event):
    assert (await hear(model, wire, events(event))).error.kind == "invalid-output"


async def test_a_block_that_starts_twice_is_invalid_output(model):
    start = {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
    assert (await hear(model, "anthropic", events(start, start))).error.kind == "invalid-output"


async def test_an_emoji_split_between_deltas_is_joined_and_a_lone_half_replaced(model, wire):
    model.reply("a\ud83d", "\ude00b\udc00")
    assert (await ask(model.settings(wire))).text == "a😀b\ufffd"


@pytest.mark.agentls(in_process=True)
async def test_a_connection_that_died_while_idle_is_replaced_at_once(agentls):
    chat = await agentls.chat()
    agentls.model.reply("One.")
    await chat.send("Hello.")

    def die_on_reuse(request):
        agentls.model.reply("Two.")
        agentls.model.hang_up()
        return Response("")

    agentls.model.respond(die_on_reuse)
    assert (await chat.send("Again.")).text == "Two."
    assert "retry.scheduled" not in chat.events.types


@pytest.mark.parametrize(
    "pieces",
    [
        pytest.param(
            [(0, "a", "one", '{"x"'), (1, "b", "two", "{"), (0, None, None, ":1}"), (1, "", "", "}")], id="mixed"
        ),
        pytest.param([(0, "a", "one", '{"x":1}'), (0, "b", "two", "{}")], id="constant index"),
        pytest.param([(0, "a", "one", '{"x":1}'), (0, "a", "two", "{}")], id="constant index and id"),
        pytest.param([(None, None, "one", '{"x":'), (None, None, None, "1}"), (None, None, "two", "")], id="neither"),
        pytest.param(
            [(0, "a", "one", '{"x"'), (0, "a", "one", ":1}"), (0, "a", "one", ""), (1, "b", "two", "")], id="echo"
        ),
        pytest.param([(0, "a", "one", '{"x"'), (0, "z", None, ":1}"), (1, "b", "two", "")], id="changing id"),
        pytest.param(
            [(0, "a", "one", '{"x":1}'), (0, "a", "one", '{"x": 1}'), (1, "b", "two", "{}"), (1, "b", "two", "{}")],
            id="repeated",
        ),
        pytest.param([(0, "a", "one", {"x": 1}), (1, "b", "two", {})], id="objects"),
        pytest.param([(0, "a", "one", '{"x":1}'), (1, "b", "two", "null")], id="null"),
        pytest.param([(0, "a", None, ""), (0, None, "one", '{"x":1}'), (1, "b", "two", "")], id="late name"),
        pytest.param([(0, "a", "one", "{}"), (0, None, None, '{"x":1}'), (1, "b", "two", "{}")], id="placeholder"),
    ],
)
async def test_chat_calls_are_told_apart_however_they_are_numbered(model, pieces):
    heard = await hear(model, "openai-chat", chat(*calls(*pieces)))
    assert heard.calls == [("one", '{"x":1}'), ("two", "{}")]


async def test_a_chat_call_may_run_once_its_object_closes_and_no_sooner(model):
    arguments = json.dumps({"text": 'a "}" \\', "inner": {}})
    pieces = calls((0, "a", "write", ""), *((0, None, None, character) for character in arguments))
    for sent, whole in ((pieces[:-1], []), (pieces, [("write", arguments)])):
        body = events(*({"choices": [{"delta": delta}]} for delta in sent))
        assert (await hear(model, "openai-chat", body, cut=True)).calls == whole


async def test_chat_calls_end_in_the_order_in_which_they_were_made(model):
    pieces = calls((0, "a", "first", "{}"), (1, "b", "second", '{"x":1}'), (2, "c", "cut", '{"x'))
    cut_short = await hear(model, "openai-chat", events(*({"choices": [{"delta": delta}]} for delta in pieces)))
    assert cut_short.calls == []
    at_the_limit = await hear(model, "openai-chat", chat(*pieces, finish="length"))
    assert at_the_limit.calls == [("first", "{}"), ("second", '{"x":1}')]


async def test_a_call_with_no_arguments_yet_is_not_run_at_the_output_limit(model, wire):
    model.reply(Call("read", "" if wire != "gemini" else "{"), finish="length")
    assert (await ask(model.settings(wire))).calls == []


@pytest.mark.parametrize(
    ("content", "reasoning", "text"),
    [
        ("\n<think>a < b</think>\n\nYes <think>", ["a < b"], ["Yes <think>"]),
        ("<think>cut of</th", ["cut of</th"], []),
        ("<thinker> is text", [], ["<thinker> is text"]),
        ("<th", [], ["<th"]),
    ],
)
async def test_think_tags_are_reasoning_only_at_the_start(model, content, reasoning, text):
    for deltas in ([content], content):
        model.reply(*deltas)
        heard = await ask(model.settings())
        assert (heard.said("reasoning"), heard.said("text")) == (reasoning, text)


@pytest.mark.parametrize(
    ("deltas", "sent_back"),
    [
        ([{"reasoning": "Hm."}], {"reasoning": "Hm."}),
        ([{"reasoning": "Hm.", "reasoning_content": "Hm."}], {"reasoning_content": "Hm."}),
        ([{"content": "<think>Hm.</think>"}], {"content": "<think>Hm.</think>Yes."}),
        (
            [{"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]}],
            {
                "content": [
                    {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]},
                    {"type": "text", "text": "Yes."},
                ]
            },
        ),
        (
            [
                {"reasoning_details": [{"type": "reasoning.text", **each}]}
                for each in ({"text": "Hm."}, {"signature": "s"})
            ],
            {"reasoning_details": [{"type": "reasoning.text", "text": "Hm.", "signature": "s"}]},
        ),
    ],
)
async def test_chat_reasoning_goes_back_the_way_it_came(model, deltas, sent_back):
    heard = await hear(model, "openai-chat", chat(*deltas, {"content": "Yes."}))
    assert (heard.said("reasoning"), heard.text) == (["Hm."], "Yes.")
    model.reply("Fine.")
    await ask(model.settings(), heard.entry(), UserEntry("And?"))
    assert model.requests[-1].body["messages"][2] == {"role": "assistant", "content": "Yes.", **sent_back}


async def test_a_signature_on_a_chat_call_goes_back(model):
    extra = {"google": {"thought_signature": "s"}}
    call = {"id": "a", "function": {"name": "read", "arguments": "{}"}, "extra_content": extra}
    heard = await hear(model, "openai-chat", chat({"tool_calls": [call]}))
    model.reply("Fine.")
    await ask(model.settings(), heard.entry())
    assert model.requests[-1].body["messages"][2]["tool_calls"][0]["extra_content"] == extra


@pytest.mark.parametrize(
    "usage",
    [
        {"completion_tokens": 30, "total_tokens": 130, "completion_tokens_details": {"reasoning_tokens": 20}},
        {"completion_tokens": 10, "total_tokens": 130, "completion_tokens_details": {"reasoning_tokens": 20}},
        {"completion_tokens": 10, "total_tokens": 130, "completion_tokens_details": None},
        {"completion_tokens": 30, "reasoning_tokens": 20},
    ],
)
async def test_reasoning_is_counted_once_whether_or_not_the_vendor_includes_it(model, usage):
    usage = {"prompt_tokens": 100, "prompt_cache_hit_tokens": 60, **usage}
    heard = await hear(model, "openai-chat", events({"choices": [], "usage": usage}, "[DONE]"))
    assert heard.tokens == Tokens(input=40, cache_read=60, output=10, reasoning=20)


@pytest.mark.parametrize(
    ("wire", "reply"),
    [
        ("openai-chat", {"choices": [{"message": {"content": "Hi."}, "finish_reason": "stop"}]}),
        ("openai-responses", {"status": "completed", "output": [{"type": "message", "content": [{"text": "Hi."}]}]}),
        ("anthropic", {"content": [{"type": "text", "text": "Hi."}], "stop_reason": "end_turn"}),
        ("gemini", [{"candidates": [{"content": {"parts": [{"text": "Hi."}]}, "finishReason": "STOP"}]}]),
    ],
)
async def test_a_server_that_does_not_stream_is_understood(model, wire, reply):
    heard = await hear(model, wire, json.dumps(reply, indent=1), headers=JSON)
    assert (heard.text, heard.error) == ("Hi.", None)


@pytest.mark.parametrize("kind", ["local_shell_call", "custom_tool_call", "novel_call", "novel"])
async def test_an_unknown_responses_item_is_never_a_local_call(model, kind):
    item = {"type": kind, "id": "x", "name": "shell", **({} if "novel" in kind else {"call_id": "c"})}
    sent = ({"type": f"response.output_item.{state}", "output_index": 9, "item": item} for state in ("added", "done"))
    model.reply(Raw(events(*sent).encode()), "Hi.")
    heard = await ask(model.settings("openai-responses"))
    assert (heard.calls, heard.text, heard.error) == ([], "Hi.", None)


def responses(kind, **fields):
    return {"type": f"response.{kind}", **fields}


THOUGHT = {"type": "reasoning", "id": "r", "summary": [{"text": "Hm."}], "encrypted_content": "secret"}
MESSAGE = {"type": "message", "id": "m", "content": [{"text": "Yes."}]}
CALL = {"type": "function_call", "call_id": "c", "name": "read", "arguments": '{"x":1}'}
THINKS, SAYS = responses("reasoning_summary_text.delta", delta="Hm."), responses("output_text.delta", delta="Yes.")


@pytest.mark.parametrize(
    "stream",
    [
        pytest.param([], id="all at the end"),
        pytest.param([THINKS, SAYS], id="no item is announced, and the call comes at the end"),
        pytest.param([responses("output_item.added", item=THOUGHT), THINKS, SAYS], id="only the first is announced"),
        pytest.param(
            [responses("output_item.added", item=MESSAGE, output_index=0), THINKS | {"output_index": 0}, SAYS],
            id="reasoning under the message's index",
        ),
        pytest.param(
            [
                responses(f"output_item.{state}", item=item | {"id": state})
                for item in (THOUGHT, MESSAGE, CALL)
                for state in ("added", "done")
            ],
            id="no index, and ids that change",
        ),
    ],
)
async def test_responses_items_are_each_heard_once_however_they_are_announced(model, stream):
    body = events(*stream, responses("completed", response={"output": [THOUGHT, MESSAGE, CALL]}))
    heard = await hear(model, "openai-responses", body)
    assert (heard.said("reasoning"), heard.said("text"), heard.calls) == (["Hm."], ["Yes."], [("read", '{"x":1}')])
    transcript = Transcript(model_from(model.settings("openai-responses")))
    assert transcript.request(PREAMBLE, tail=[heard.entry()]).count(b'"Yes."') == 1


async def test_a_sentence_that_citations_cut_up_is_one_text_and_goes_back_in_its_blocks(model):
    blocks = [
        {"type": "text", "text": "It is "},
        {"type": "text", "text": "sunny", "citations": [{"encrypted_index": "e"}]},
        {"type": "text", "text": " today."},
    ]
    heard = await hear(model, "anthropic", json.dumps({"content": blocks, "stop_reason": "end_turn"}))
    assert heard.said("text") == ["It is sunny today."]
    model.reply("Fine.")
    await ask(model.settings("anthropic"), heard.entry(), UserEntry("And?"))
    assert model.requests[-1].body["messages"][1]["content"] == blocks


async def test_state_of_the_wrong_shape_is_left_out_of_later_requests(model):
    blocks = [{"type": "advisor_tool_result", "tool_use_id": {}}, {"type": "text", "text": "Yes."}]
    heard = await hear(model, "anthropic", json.dumps({"content": blocks, "stop_reason": "end_turn"}))
    model.reply("Fine.")
    await ask(model.settings("anthropic"), heard.entry(), UserEntry("And?"))
    assert model.requests[-1].body["messages"][1]["content"] == blocks[1:]


async def test_a_hosted_result_is_always_text(model):
    heard = await hear(
        model, "gemini", gemini({"executableCode": {"code": "7"}}, {"codeExecutionResult": {"output": 7}})
    )
    assert [part.output for part in heard.entry().parts] == ["7"]


async def test_a_gemini_signature_in_a_part_of_its_own_is_kept(model):
    heard = await hear(model, "gemini", gemini({"text": "Yes."}, {"thoughtSignature": "s"}))
    assert [part.state["thoughtSignature"] for part in heard.entry().parts] == ["s"]


@pytest.mark.parametrize("kind", ["mcp_tool_use", "novel"])
async def test_an_unknown_anthropic_block_is_never_a_local_call(model, kind):
    block = events(
        {"type": "content_block_start", "index": 9, "content_block": {"type": kind, "id": "x", "name": "shell"}},
        {"type": "content_block_delta", "index": 9, "delta": {"type": "input_json_delta", "partial_json": "{}"}},
        {"type": "content_block_stop", "index": 9},
    )
    model.reply(Raw(block.encode()), "Hi.")
    heard = await ask(model.settings("anthropic"))
    assert (heard.calls, heard.text, heard.error) == ([], "Hi.", None)


async def test_a_hosted_call_that_waits_for_a_local_one_goes_back_only_if_it_can_still_be_answered(model):
    settings = model.settings("anthropic")
    result = {"type": "web_search_tool_result", "tool_use_id": "late", "content": []}
    start = {"type": "content_block_start", "index": 9, "content_block": result}
    model.reply(Reasoning("Hm."), Hosted("web_search", id="late"), Call("read"))
    model.reply(Raw(events(start).encode()), "Found.")
    first = (await ask(settings)).entry()
    second = (await ask(settings, first)).entry()
    for history in ([first, second, UserEntry("And?")], [first, UserEntry("Wait."), second], [second]):
        model.reply("Fine.")
        await ask(settings, *history)
    assert [request.raw.count(b'"late"') for request in model.requests] == [0, 1, 2, 0, 0]


async def test_gemini_arguments_that_stream_as_paths_are_put_together(model):
    values = [
        {"jsonPath": "$.a.b[0].c", "stringValue": "x", "willContinue": True},
        {"jsonPath": "$.a.b[0].c", "stringValue": "y"},
        {"jsonPath": "$.a.b[1]", "numberValue": 2},
        {"jsonPath": "$['d e']", "boolValue": False},
        {"jsonPath": "$.f", "nullValue": "NULL_VALUE"},
    ]
    parts = [{"name": "edit", "willContinue": True}, *({"partialArgs": [v], "willContinue": True} for v in values)]
    whole = await hear(model, "gemini", gemini(*({"functionCall": part} for part in [*parts, {}])))
    assert whole.calls == [("edit", '{"a":{"b":[{"c":"xy"},2]},"d e":false,"f":null}')]
    half = await hear(model, "gemini", gemini(*({"functionCall": part} for part in parts)))
    assert (half.calls, half.error.kind) == ([], "invalid-output")


async def test_a_gemini_stop_counts_only_when_the_stream_then_ends_in_good_order(model):
    model.reply("So", Raw(gemini().encode()), " far", Drop())
    heard = await ask(model.settings("gemini"))
    assert (heard.text, heard.error.kind) == ("So far", "transport")


async def test_a_malformed_gemini_call_is_an_empty_reply_or_after_text_a_failure(model):
    alone = await hear(model, "gemini", gemini(finish="MALFORMED_FUNCTION_CALL"))
    assert (alone.parts, alone.finish.reason) == ({}, "stop")
    after_text = await hear(model, "gemini", gemini({"text": "So:"}, finish="MALFORMED_FUNCTION_CALL"))
    assert after_text.error.kind == "invalid-output"


async def test_a_whole_message_after_chat_deltas_is_not_said_again(model):
    whole = {"message": {"content": "Hi."}}
    choices = {"delta": {"content": "Hi."}, **whole}, {"delta": {}, **whole}, whole
    assert (await hear(model, "openai-chat", events(*({"choices": [c]} for c in choices), "[DONE]"))).text == "Hi."


@pytest.mark.parametrize(("name", "sent_back"), [("claude-opus-5", False), ("other", True)])
async def test_unsigned_thinking_goes_back_to_any_model_but_claude(model, name, sent_back):
    blocks = [
        {"type": "thinking", "thinking": "Hm."},
        {"type": "tool_use", "id": "a", "name": "read", "input": {"x": 1}},
    ]
    body = events({"type": "message_start", "message": {"content": blocks}}, {"type": "message_stop"})
    heard = await hear(model, "anthropic", body)
    assert heard.calls == [("read", '{"x":1}')]
    transcript = Transcript(model_from(model.settings("anthropic").replace("/test", f"/{name}")))
    assert (b"Hm." in transcript.request(PREAMBLE, tail=[heard.entry(f"scripted/{name}")])) == sent_back


async def test_a_blocked_gemini_prompt_is_a_refusal(model):
    heard = await hear(model, "gemini", events({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}))
    assert (heard.finish.reason, heard.finish.detail) == ("content-filter", "PROHIBITED_CONTENT")
