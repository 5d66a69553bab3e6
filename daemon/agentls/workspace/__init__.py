"""The user's files and machine: buffers, edits, change tracking and processes."""
