"""The built-in tools, in the order in which the model sees them. Sources add theirs after these."""

from agentls.tools.apply_patch import apply_patch
from agentls.tools.base import Display
from agentls.tools.delegate import delegate
from agentls.tools.diagnostics import diagnostics
from agentls.tools.edit import edit
from agentls.tools.fetch import fetch
from agentls.tools.glob import glob
from agentls.tools.grep import grep
from agentls.tools.job import job
from agentls.tools.navigate import navigate
from agentls.tools.question import question
from agentls.tools.read import read
from agentls.tools.shell import shell
from agentls.tools.todo import todo
from agentls.tools.write import write
from agentls_protocol.messages import CallFacts, Code

BUILT_IN = (
    read,
    edit,
    write,
    apply_patch,
    grep,
    glob,
    shell,
    job,
    diagnostics,
    navigate,
    question,
    todo,
    fetch,
    delegate,
)
RESERVED_NAMES = frozenset([*(tool.spec.name for tool in BUILT_IN), "cell", "skill", "submit"])

_CODE = Display("execute", "Run code", lambda given: CallFacts(source=Code(text=given["code"], language="python")))
HOSTED = {
    **dict.fromkeys(("web_search", "googleSearch", "browser_search"), Display("search", "Search the web")),
    **dict.fromkeys(("web_fetch", "urlContext"), Display("fetch", "Fetch")),
    **dict.fromkeys(("code_execution", "codeExecution", "code_interpreter"), _CODE),
    "bash_code_execution": Display("execute", "Run"),
    "file_search": Display("search", "Search files"),
}
"""The tools that providers run themselves, by the names that the wires give them."""
