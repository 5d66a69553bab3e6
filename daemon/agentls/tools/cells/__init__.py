"""Code cells in Jupyter kernels. jupyter_client is imported only once a kernel starts."""

from agentls.tools.cells.source import Kernels

__all__ = ["Kernels"]
