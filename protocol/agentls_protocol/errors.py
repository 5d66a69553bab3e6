"""The one exception that crosses the wire."""


class AgentlsError(Exception):
    """A failure with a stable `type`, such as `session.not-found`, and a sentence that says what to do."""

    def __init__(self, type: str, message: str) -> None:
        super().__init__(message)
        self.type = type
        self.message = message
