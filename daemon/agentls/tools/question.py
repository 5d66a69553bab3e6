"""`question`: the model asks the user."""

from pydantic import Field

from agentls.tools.base import Arguments, ToolContext, ToolResult, tool


class Question(Arguments):
    question: str = Field(min_length=1)
    options: list[str] = Field(default=[], description="Likely answers, the best first")


@tool(Question, effects=False, subject="question")
async def question(context: ToolContext, arguments: Question) -> ToolResult:
    """Ask the user and wait for the answer. Only for decisions that you cannot make or find out yourself."""
    return ToolResult(f"The user answered: {await context.question(arguments.question, arguments.options)}")
