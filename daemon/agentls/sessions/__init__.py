"""Live sessions: their states, inbox, asks, children, events and settlement."""
