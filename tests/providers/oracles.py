"""What the vendors' own SDKs read from a server: (reasoning, text, calls, [prompt, cached, generated, reasoning])."""

import json

HELLO = [{"role": "user", "content": "Hello."}]


def openai_chat(base_url):
    import openai

    with (
        openai.OpenAI(base_url=base_url, api_key="none", max_retries=0) as client,
        client.chat.completions.stream(model="test", messages=HELLO) as stream,
    ):
        reply = stream.get_final_completion()
    message, usage = reply.choices[0].message, reply.usage
    calls = [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls]
    counts = [usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.completion_tokens]
    return (
        message.reasoning_content,
        message.content,
        calls,
        [*counts, usage.completion_tokens_details.reasoning_tokens],
    )


def openai_responses(base_url):
    import openai

    with (
        openai.OpenAI(base_url=base_url, api_key="none", max_retries=0) as client,
        client.responses.stream(model="test", input=HELLO) as stream,
    ):
        reply = stream.get_final_response()
    reasoning = "".join(part.text for item in reply.output if item.type == "reasoning" for part in item.summary)
    calls = [(item.name, json.loads(item.arguments)) for item in reply.output if item.type == "function_call"]
    usage = reply.usage
    counts = [usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens]
    return reasoning, reply.output_text, calls, [*counts, usage.output_tokens_details.reasoning_tokens]


def anthropic_messages(base_url):
    import anthropic

    with (
        anthropic.Anthropic(base_url=base_url.removesuffix("/v1"), api_key="none", max_retries=0) as client,
        client.messages.stream(model="test", max_tokens=100, messages=HELLO) as stream,
    ):
        reply = stream.get_final_message()
    reasoning, text = (
        "".join(getattr(b, kind) for b in reply.content if b.type == kind) for kind in ("thinking", "text")
    )
    calls = [(block.name, block.input) for block in reply.content if block.type == "tool_use"]
    usage = reply.usage
    counts = [usage.input_tokens + usage.cache_read_input_tokens, usage.cache_read_input_tokens, usage.output_tokens]
    return reasoning, text, calls, [*counts, usage.output_tokens_details.thinking_tokens]


def gemini(base_url):
    from google import genai

    with genai.Client(api_key="none", http_options={"base_url": base_url.removesuffix("/v1beta")}) as client:
        chunks = list(client.models.generate_content_stream(model="test", contents="Hello."))
    parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
    reasoning, text = ("".join(p.text or "" for p in parts if bool(p.thought) == thought) for thought in (True, False))
    calls = [(part.function_call.name, part.function_call.args) for part in parts if part.function_call]
    usage = chunks[-1].usage_metadata
    generated = usage.candidates_token_count + usage.thoughts_token_count
    counts = [usage.prompt_token_count, usage.cached_content_token_count, generated, usage.thoughts_token_count]
    return reasoning, text, calls, counts


ORACLES = {
    "openai-chat": openai_chat,
    "openai-responses": openai_responses,
    "anthropic": anthropic_messages,
    "gemini": gemini,
}
