"""Tools, prompts and guidance from MCP servers. Only `source` is imported until a server is configured."""
