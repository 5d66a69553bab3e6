"""Each call that Windows or macOS does otherwise."""
