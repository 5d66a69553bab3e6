import os
import time


def new_id(prefix: str) -> str:
    """Unique, and later ones sort after earlier ones."""
    return f"{prefix}_{time.time_ns() // 1000:013x}{os.urandom(4).hex()}"
