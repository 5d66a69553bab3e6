"""What sessions changed in files, and keeping or taking back any part of it."""

from agentls.workspace.review.tracker import Changes

__all__ = ["Changes"]
