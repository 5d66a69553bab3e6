"""Pure decisions on what a tool may do."""
