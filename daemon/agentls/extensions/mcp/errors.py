"""Failures that both the transports and a server's life cycle know."""


class SessionLost(Exception):
    """An HTTP server has forgotten us, as after its restart. It did not act on the request."""
