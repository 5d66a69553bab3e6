"""The Agent Client Protocol, version 1, as a second endpoint onto the same sessions."""
