-- Each file's history under a root session. Hunks are not stored: they follow from replaying these rows in order.
CREATE TABLE revisions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- hunk ids are made of it, so it is never used again
    session_id TEXT NOT NULL,
    path TEXT NOT NULL,
    kind TEXT NOT NULL,  -- edit, command, keep, revert or restore
    turn_id TEXT,
    before TEXT,  -- blobs, null where there was no file
    after TEXT,
    mode INTEGER,  -- the permissions of a file that was deleted
    edits TEXT NOT NULL,  -- for keep, revert and restore: the edits meant, joined by spaces
    batch INTEGER,  -- for a revert that can still be undone: shared by the files of one request
    size INTEGER NOT NULL
);
CREATE INDEX revisions_by_file ON revisions (session_id, path);

-- What changed but is not tracked.
CREATE TABLE skipped (
    session_id TEXT NOT NULL,
    turn_id TEXT NOT NULL,
    path TEXT NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (session_id, turn_id, path, reason)
) WITHOUT ROWID;
