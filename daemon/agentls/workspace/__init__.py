"""A folder in which sessions work: its files and buffers, search, and review."""
