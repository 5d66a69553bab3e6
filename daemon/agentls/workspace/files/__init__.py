"""Files as the user sees them: an editor's buffer, or else the disk."""
