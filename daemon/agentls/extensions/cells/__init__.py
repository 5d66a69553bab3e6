"""Code cells in Jupyter kernels. Only `source` is imported until a cell is run."""

from agentls.extensions.cells.arguments import DISPLAY
from agentls.extensions.cells.source import Cells

__all__ = ["DISPLAY", "Cells"]
