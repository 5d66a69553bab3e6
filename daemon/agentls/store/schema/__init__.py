"""The store's formats, oldest first, each a script here. Once released, one never changes: add another."""

NAMES: tuple[str, ...] = (
    "sessions",
    "changes",
    "writes",
    "orphans",
    "undo",
    "packing",
    "spending",
    "reviews",
    "call_search",
    "rewinds",
    "turn_ends",
    "recovery",
    "long_prompts",
)
