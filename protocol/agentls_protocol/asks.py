"""What the agent needs a person for: permissions and questions."""

from typing import Annotated, Literal

from pydantic import Field

from agentls_protocol.base import SHORT_RULES, Model, Open, Opt, Params
from agentls_protocol.messages import CallFacts, FileDiff
from agentls_protocol.sessions import Mode

RuleAction = Literal["read", "edit", "shell", "input", "fetch", "network", "publish", "mcp", "cell"]
RuleScope = Literal["session", "project", "user"]
"""A saved rule holds in one session and its children, in one project, or in all."""
MAX_RULES = 50_000
MAX_SAVED_RULES = 100


class Ask(Model):
    id: str
    session_id: str
    """The root session, also when one of its children asks."""
    child_id: Opt[str] = None
    """The child session that asks."""
    part_id: str
    tool: str
    kind: Open[Literal["permission", "question"]]
    title: str
    """What would happen, or the question."""
    reason: Opt[str] = None
    """Why this needs asking, when the mode alone does not explain it."""
    command: Opt[str] = None
    cwd: Opt[str] = None
    diffs: list[FileDiff] = []
    rules: list[str] = []
    """The rules that `always` saves. With none, `always` is the same as `once`."""
    suggested: list[str] = []
    """The rules that a sensible user would save. Offer them for editing, or `rules` if there are none."""
    suggested_scope: Opt[Open[RuleScope]] = None
    """The scope to offer first. Sent with a permission."""
    unsaved: Opt[list[str]] = None
    """Files whose unsaved text the command would not see. `reason` names them, and the answer `save` is offered."""
    options: list[str] = []
    """A question's suggested answers. Any other text is an answer too."""
    heading: Opt[str] = None
    """What to show in place of `title`, which may only repeat `command`. Always sent."""
    language: Opt[str] = None
    """Of `command`, as on a Markdown fence."""
    call: Opt[CallFacts] = None
    """The call that asks. Always sent."""


class AskListParams(Params):
    session_id: Opt[str] = None


class AskParams(Params):
    ask_id: str


class AnswerParams(AskParams):
    answer: str
    """For a permission `once`, `always` or `reject`. For a question the answer, or `reject` to dismiss it.

    `save` saves the ask's `unsaved` files, and is then `once`. If one cannot be saved, the ask stays open.
    """
    feedback: Opt[str] = None
    """With `reject`: goes to the model, and the turn goes on. Without it, the run ends."""
    rules: Opt[Annotated[list[str], Field(max_length=MAX_SAVED_RULES), SHORT_RULES]] = None
    """With `always`: the rules to save, in place of the ask's `rules`. If one is refused, the ask stays open."""
    scope: Opt[RuleScope] = None
    """With `always`: where they hold. By default, in the project."""


class FilePreview(Model):
    path: str
    before: str | None
    """Null for a new file."""
    after: str | None
    """Null for a deleted one."""


class RuleListParams(Params):
    workspace: str
    session_id: Opt[str] = None
    """Adds the rules that were saved for this session."""
    scope: Opt[RuleScope] = None
    """Only the rules of this scope."""


class RuleParams(RuleListParams):
    rule: str


class CheckParams(Params):
    workspace: str
    action: RuleAction
    subject: Annotated[str, Field(min_length=1)]
    """A path, a command, a host, a port, an MCP tool's name or a cell's language."""
    mode: Opt[Mode] = None
    """By default, that of the settings."""
    allow: Annotated[list[str], Field(max_length=MAX_RULES), SHORT_RULES] = []
    """Further rules."""
    agent: Opt[str] = None
    """By default, that of the settings."""


class Judgement(Model):
    verdict: Open[Literal["allow", "ask", "deny"]]
    reason: Opt[str] = None
    """Why, when the mode alone does not explain it."""
    suggested: list[str]
    """For `ask`: the rules that a sensible user would save, if there are any."""
