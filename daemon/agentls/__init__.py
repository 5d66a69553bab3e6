"""A language-server-style daemon for coding agents. Its Python API is `agentls.testing`; the rest is private."""
