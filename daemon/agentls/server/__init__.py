"""The endpoints: framing, outboxes and thin handlers."""
