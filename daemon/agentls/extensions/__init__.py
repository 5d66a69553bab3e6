"""What users add: MCP servers, code cells, skills, slash commands and hooks."""
