"""Decoding, lines, diffs, merges, matching and patches. No I/O."""
