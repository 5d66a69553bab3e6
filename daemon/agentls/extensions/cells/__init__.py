"""Code cells in Jupyter kernels. Only `source` is imported until a cell is run."""
