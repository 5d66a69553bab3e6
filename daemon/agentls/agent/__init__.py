"""The turn loop: steps, tool calls, budgets, the prompt and compaction. It knows nothing of its host."""
