"""How the tools that providers run themselves are shown, by the names that the wires give them."""

from agentls.tools.display import Display
from agentls_protocol.messages import CallFacts, Code

_CODE = Display("execute", "Run code", lambda given: CallFacts(source=Code(text=given["code"], language="python")))

HOSTED = {
    **dict.fromkeys(("web_search", "googleSearch", "browser_search"), Display("search", "Search the web")),
    **dict.fromkeys(("web_fetch", "urlContext"), Display("fetch", "Fetch")),
    **dict.fromkeys(("code_execution", "codeExecution", "code_interpreter"), _CODE),
    "bash_code_execution": Display("execute", "Run"),
    "file_search": Display("search", "Search files"),
}
