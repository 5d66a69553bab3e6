"""Finding files and lines, with ripgrep or without it."""
