"""What the agent needs a person for: permissions and questions."""

from typing import Literal

from agentls_protocol.base import Model, Open, Opt, Params
from agentls_protocol.messages import CallFacts, FileDiff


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
    """For a permission `once`, `always` or `reject`. For a question the answer, or `reject` to dismiss it."""
    feedback: Opt[str] = None
    """With `reject`: goes to the model, and the turn goes on. Without it, the run ends."""


class FilePreview(Model):
    path: str
    before: str | None
    """Null for a new file."""
    after: str | None
    """Null for a deleted one."""


class RuleListParams(Params):
    workspace: str


class RuleParams(RuleListParams):
    rule: str
