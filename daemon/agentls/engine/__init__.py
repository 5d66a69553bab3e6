"""Sessions at work: the inbox, runs, steps, asks, instructions, compaction and recovery."""
