"""The doors: framing, outboxes and thin handlers."""
