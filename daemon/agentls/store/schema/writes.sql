-- Changes to files that are under way. A row that outlives its daemon tells recovery what to look for.
CREATE TABLE writes (
    path TEXT PRIMARY KEY,  -- a file has one writer at a time
    session_id TEXT NOT NULL,  -- from here to `mode`, as in the revision that it is to become
    kind TEXT NOT NULL,
    turn_id TEXT,
    edits TEXT NOT NULL,
    batch INTEGER,
    mode INTEGER,
    before BLOB,  -- null where there is no file
    after BLOB
);
