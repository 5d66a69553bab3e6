"""What is shown of calls beyond a tool's own `Display`."""

from typing import Any

from agentls.tools.base import Display
from agentls_protocol.messages import CallFacts, Code

MAX_SUMMARY = 200
_CODE = Display("execute", "Run code", lambda given: CallFacts(source=Code(text=given["code"], language="python")))
HOSTED = {
    **dict.fromkeys(("web_search", "googleSearch", "browser_search"), Display("search", "Search the web")),
    **dict.fromkeys(("web_fetch", "urlContext"), Display("fetch", "Fetch")),
    **dict.fromkeys(("code_execution", "codeExecution", "code_interpreter"), _CODE),
    "bash_code_execution": Display("execute", "Run"),
    "file_search": Display("search", "Search files"),
}
"""The tools that providers run themselves, by the names that the wires give them."""


def one_line(subject: Any) -> str | None:
    if isinstance(subject, list):
        subject = "; ".join(item for item in subject if isinstance(item, str))
    if not isinstance(subject, str) or not subject.strip():
        return None
    line, more, _ = subject.strip().partition("\n")
    return line[:MAX_SUMMARY] + (" …" if more or len(line) > MAX_SUMMARY else "")
