"""The agentls wire: its types, its method table, and how to reach the daemon.

Nothing is imported here, so that the forwarder can use `_transport` without paying for pydantic.
"""

__version__ = "0.2.0"
