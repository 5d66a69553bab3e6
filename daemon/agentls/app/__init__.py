"""The daemon's life cycle, and the place where its parts are put together."""
