from agentls_protocol._stream import FdStream as Pipe

__all__ = ["Pipe"]
