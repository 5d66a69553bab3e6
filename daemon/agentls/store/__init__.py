"""SQLite: the event log, its projections and blobs. The only place with SQL."""
