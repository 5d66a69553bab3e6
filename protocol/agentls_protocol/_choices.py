"""Apart from the wire's types, so that a command can list its choices without loading pydantic."""

from typing import Literal

Mode = Literal["ask", "edits", "auto", "all"]
Effort = Literal["default", "none", "minimal", "low", "medium", "high", "xhigh", "max"]
"""How hard the model thinks. `default` is what the model's settings say."""
MAX_PATIENCE = 30 * 24 * 3600
"""Seconds."""
MAX_PROMPT = 4 * 2**20
"""Bytes of text."""
