"""The LSP server: the only part of the daemon that knows pygls, and is imported only when an editor connects."""
