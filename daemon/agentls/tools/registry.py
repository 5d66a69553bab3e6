"""The built-in tools, in the order in which the model sees them. Sources add theirs after these."""

from agentls.tools.apply_patch import apply_patch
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
