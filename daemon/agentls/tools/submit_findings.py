"""The reviewer's `submit`, which takes only findings whose place exists."""

import os

from pydantic import Field

from agentls.text.lines import split_lines
from agentls.tools.base import Arguments, ToolContext, ToolResult, tool
from agentls.tools.file_access import locate_in
from agentls.tools.submit import DISPLAY
from agentls_protocol.errors import AgentlsError
from agentls_protocol.findings import MAX_FINDINGS, Severity

_AGAIN = """\
Submit all findings again, and drop none. Paths are as in the diff's headings. A finding about a deleted or private \
file, or a submodule, goes on a file that it affects."""


class Reported(Arguments):
    path: str = Field(min_length=1, description="For a problem with a deleted file, a file that still needs it")
    start_line: int = Field(ge=1, description="As the diff numbers it, or the file if that is not in the diff")
    end_line: int | None = Field(default=None, ge=1)
    severity: Severity
    title: str = Field(min_length=1, max_length=200, description="The problem in one line")
    body: str = Field(default="", max_length=4000, description="When it goes wrong, and how to mend it")


class Report(Arguments):
    summary: str = Field(max_length=4000, description="Your verdict, in a sentence or two")
    findings: list[Reported] = Field(max_length=MAX_FINDINGS)


@tool(DISPLAY, effects=False, is_barrier=lambda _: True)
async def submit(context: ToolContext, arguments: Report) -> ToolResult:
    """Hand in your review, with no findings if all is well. It is complete only once you call this; call it last."""
    scope, problems = context.scope, []
    for finding in arguments.findings:
        path, needs = locate_in(scope, "read", finding.path)
        may_read = scope.policy.judge(*needs).verdict == "allow" and not os.path.isdir(str(path))
        file = await scope.read(path) if may_read else None
        lines = max(1, len(split_lines(file.text))) if file else 0
        if not file or file.data is None:
            problems.append(f"{finding.path} is not a file that you can read")
        elif finding.start_line > lines:
            problems.append(f"{finding.path} has no line {finding.start_line}, as it ends at {lines}")
        finding.path = str(path)
        finding.end_line = min(max(finding.end_line or 1, finding.start_line), lines)
    if problems:
        raise AgentlsError("tool.invalid-input", f"{'; '.join(problems)}. {_AGAIN}")
    await context.submit(arguments.model_dump())
    return ToolResult("Submitted.", body="")
