"""Absolute paths as strings, for where `pathlib` would be too slow."""


def is_inside(path: str, folder: str) -> bool:
    """Or the folder itself."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")
