"""Absolute paths as strings, for where `pathlib` would be too slow."""

MAX_PATH = 4096
"""No system opens a longer one, and resolving one takes the square of its length."""
TOO_LONG = f"The path is too long: the limit is {MAX_PATH:,} characters."


def is_inside(path: str, folder: str) -> bool:
    """Or the folder itself."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")
