"""The files of the scenarios."""

OLD = "first\nold\nlast\n" + "padding\n" * 4
NEW = OLD.replace("old\n", "old\nadded\n")
GOING = "head\nold\ntail\n" + "filling\n" * 4
"""For files that are moved or deleted. With their text, another file would be spared by a revert as their only copy."""
"""The edit could be made again, and would then show."""
SHORT = "first\nlast\n" + "padding\n" * 4

FILES = {
    "edited.txt": (OLD, NEW),
    "deep/er/made.txt": (None, NEW),
    "linked.txt": (OLD, SHORT),
    "patched.txt": (OLD, NEW),
    "doomed.txt": (GOING, None),
    "born.txt": (None, "born\n"),
    "leaving.txt": (GOING, None),
    "new/arrived.txt": (None, GOING.replace("old\n", "old\nadded\n")),
    "from.txt": (GOING, None),
    "to.txt": (None, GOING),
    "childs.txt": (OLD, NEW),
    "reverted.txt": (OLD, NEW),
    "also/reverted.txt": (None, NEW),
    "open.txt": (OLD, NEW),
}
"""What each file holds before its act, and after. Anything else is damage."""
_PYTHON = {
    "cart.py": "def total():\n    return 1\n\n\nTAX = 2\n",
    "main.py": "from cart import TAX, total\n\ntotal() + TAX\n",
    "more/other.py": "import cart\n\ncart.total()\n",
}
RENAMED = {name: (text, text.replace("total", "amount")) for name, text in _PYTHON.items()}
PATCHED = ("patched.txt", "doomed.txt", "born.txt", "leaving.txt", "new/arrived.txt")
REVERTED = ("reverted.txt", "also/reverted.txt")
