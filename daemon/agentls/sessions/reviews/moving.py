"""A review goes along with its session: into a fork, and out of a worktree that is discarded."""

import os

from agentls.text.paths import is_inside
from agentls_protocol.events import ReviewUpdated
from agentls_protocol.findings import Review
from agentls_protocol.sessions import Worktree


def moved(review: Review, session_id: str, worktree: Worktree | None, folder: str) -> ReviewUpdated:
    """As that session's, which works in `folder`. The findings in `worktree` are then in the same files there."""
    review = review.model_copy(update={"session_id": session_id}, deep=True)
    for finding in review.findings:
        if worktree and is_inside(finding.path, worktree.path):
            finding.path = os.path.normpath(os.path.join(folder, os.path.relpath(finding.path, worktree.folder)))
    return ReviewUpdated(review=review)
