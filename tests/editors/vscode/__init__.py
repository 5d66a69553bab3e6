"""A package, so that the shared VS Code ends with its last test."""
