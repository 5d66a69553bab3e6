"""What a parent is told of its children's tasks."""

from collections.abc import Mapping, Sequence

from agentls.agent.prompt.render import excerpt_of, fair_share
from agentls.errors import CRASHED
from agentls.store.store import Store
from agentls.tools.base import OUTPUT_BOUND
from agentls_protocol import _json
from agentls_protocol.sessions import RunResult

LEFT_IN_WORKTREE = "What was not merged stays in its worktree, for the user: `agentls apply {}`."
_HEADING_ROOM = 300
"""Characters for a task's heading, and for the note on what was cut from its answer."""


def report(store: Store, parent_id: str, results: Mapping[str, RunResult], merged: Mapping[str, str]) -> str:
    """Both are by child. Long answers are cut one by one: cutting the whole would lose the children in its middle."""
    answers = {child_id: _answer(result) for child_id, result in results.items()}
    room = OUTPUT_BOUND - _HEADING_ROOM * len(answers) - sum(map(len, merged.values()))
    share = fair_share(list(map(len, answers.values())), room, _HEADING_ROOM)
    sections = []
    for number, (child_id, answer) in enumerate(answers.items(), 1):
        if len(answer) > share and store.exists(parent_id):
            answer = excerpt_of(answer, store.blobs.put(parent_id, answer.encode()), share)
        remark = f"\n[{merged[child_id]}]" if child_id in merged else ""
        sections.append(f"## Task {number} ({child_id}): {results[child_id].outcome}\n{answer}{remark}")
    return "\n\n".join(sections)


def report_so_far(store: Store, parent_id: str, child_ids: Sequence[str]) -> str:
    """For tasks that a stop or a crash has cut short, so that those that were done are not done again.

    It is empty if none was done, and no work is left in a worktree.
    """
    results = dict.fromkeys(child_ids, RunResult(outcome="interrupted", text=""))
    left = {}
    for child in map(store.session, filter(store.exists, child_ids)):
        if child.status != "idle":
            results[child.id] = RunResult(outcome="failed", text="", error=CRASHED)
        elif child.outcome:
            results[child.id] = store.last_run(child.id)
        if child.worktree and child.worktree != store.session(parent_id).worktree:
            left[child.id] = LEFT_IN_WORKTREE.format(child.id)
    any_done = any(result.outcome == "completed" for result in results.values())
    return report(store, parent_id, results, left) if any_done or left else ""


def _answer(result: RunResult) -> str:
    answer = result.text if result.output is None else _json.dumps(result.output).decode()
    return "\n".join(filter(None, [result.error.message if result.error else "", answer]))
