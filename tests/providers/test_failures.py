"""The classifier. The bodies are synthetic, in the shapes that providers use."""

import json
import time
from email.utils import formatdate

import pytest

from agentls.providers.failures import classify


def body(message, **fields):
    return json.dumps({"error": {"message": message, **fields}})


def google_quota(quota_id):
    details = [{"violations": [{"quotaId": quota_id}]}, {"retryDelay": "7s"}]
    return body("You exceeded your current quota.", status="RESOURCE_EXHAUSTED", details=details)


@pytest.mark.parametrize(
    ("status", "text", "kind"),
    [
        (400, body("Unknown parameter: 'x'."), "invalid-request"),
        (400, body("max_tokens: 99999 > 64000, which is the maximum allowed"), "invalid-request"),
        (422, '{"detail": [{"msg": "Extra inputs are not permitted"}]}', "invalid-request"),
        (401, body("Rate limit tier unknown for this key."), "auth"),
        (400, body("API key expired. Please renew the API key."), "auth"),
        (403, body("Not available in your region."), "forbidden"),
        (404, "404 page not found", "not-found"),
        (400, body("x is not a valid model ID"), "not-found"),
        (404, body("No endpoints found that support tool use."), "no-route"),
        (429, body("Too many tokens, please wait before trying again."), "rate-limit"),
        (429, google_quota("RequestsPerMinute"), "rate-limit"),
        (429, google_quota("RequestsPerDayPerProject"), "quota"),
        (429, body("Check your plan.", code="insufficient_quota"), "quota"),
        (400, body("Your credit balance is too low to access the API."), "quota"),
        (429, body("Your credits are depleted.", status="RESOURCE_EXHAUSTED"), "quota"),
        (429, body("Rate limit exceeded: free-models-per-day."), "quota"),
        (403, '{"error": "Your team doesn\'t have any credits."}', "quota"),
        (400, body("Invalid Acme API key"), "auth"),
        (400, body("Unknown model."), "not-found"),
        (400, body("The model is loaded with context length of only 8 tokens."), "context-overflow"),
        (499, body("The operation was cancelled."), "server"),
        (200, body("Wait.", code="slow_down"), "rate-limit"),
        (402, '{"error": "Pay up."}', "quota"),
        (400, body("The response was filtered.", code="content_filter"), "content-filter"),
        (400, body("prompt is too long: 9 tokens > 8 maximum"), "context-overflow"),
        (400, body("input length and `max_tokens` exceed context limit: 9 + 9 > 10"), "context-overflow"),
        (400, body("This model's maximum prompt length is 8 but the request contains 9 tokens."), "context-overflow"),
        (400, body("Please reduce the length of the messages or completion."), "context-overflow"),
        (500, body("the request exceeds the available context size"), "context-overflow"),
        (400, body("Provider returned error", metadata={"raw": body("prompt is too long")}), "context-overflow"),
        (413, "<h1>Request Entity Too Large</h1>", "context-overflow"),
        (500, body("rpc error: context deadline exceeded"), "server"),
        (529, body("Overloaded"), "server"),
        (500, f"[{body('Oops.')}]", "server"),
        (504, "", "timeout"),
        (200, body("Overloaded", type="overloaded_error"), "server"),
        (200, body("Slow down.", code="rate_limit_exceeded"), "rate-limit"),
        (200, body("Gone.", code="502"), "server"),
        (200, body("Bad call.", code="tool_use_failed", status_code=400), "invalid-output"),
        (200, body("Something new."), "unknown"),
        (500, '{"error": {"details": 3, "message": null, "metadata": []}}', "server"),
    ],
)
def test_a_failure_is_classified_and_keeps_its_status(status, text, kind):
    error = classify(text, status)
    assert (error.type, error.status) == (f"provider.{kind}", status)
    assert error.retryable == (kind in ("rate-limit", "server", "timeout"))


@pytest.mark.parametrize(
    ("headers", "text", "seconds"),
    [
        ({"retry-after": "3"}, "", 3),
        ({"retry-after": "3", "retry-after-ms": "2500"}, "", 2.5),
        ({"retry-after": "soon"}, "", None),
        ({"retry-after": "inf"}, "", None),
        ({"retry-after": "-1"}, "", 0),
        ({}, google_quota("RequestsPerMinute"), 7),
        ({}, body("Please try again in 250ms."), 0.25),
        ({}, body("Please try again in 1m12.5s."), 72.5),
        ({}, body("Please retry after 20 seconds."), 20),
    ],
)
def test_the_wait_is_read_from_headers_or_body(headers, text, seconds):
    assert classify(text, 429, headers).retry_after == seconds


def test_the_wait_may_be_a_date():
    assert 3000 < classify("", 503, {"retry-after": formatdate(time.time() + 3600, usegmt=True)}).retry_after <= 3600


def test_what_waiting_cannot_mend_is_not_retried():
    assert not classify(body("Over the limit."), 429, {"x-should-retry": "false"}).retryable
    assert not classify(body("Request too large for m on tokens per min (TPM)."), 429).retryable


@pytest.mark.parametrize(
    ("sentence", "stale"),
    [
        ("messages.1.content.0: Invalid `signature` in `thinking` block", True),
        ("The encrypted content for item rs_1 could not be verified.", True),
        ("Item 'rs_1' of type 'reasoning' was provided without its required following item.", True),
        ("Corrupted thought signature.", True),
        ("Unsupported value: 'reasoning.effort'.", False),
    ],
)
def test_a_refusal_of_reasoning_state_is_marked(sentence, stale):
    assert classify(body(sentence), 400).stale_state == stale
