-- The writes that are made together share a `unit`. The rest is what recovery needs to make one itself.
ALTER TABLE writes ADD COLUMN unit TEXT;
ALTER TABLE writes ADD COLUMN route TEXT NOT NULL DEFAULT 'disk';
ALTER TABLE writes ADD COLUMN modified INTEGER;
ALTER TABLE writes ADD COLUMN new_mode INTEGER;
ALTER TABLE writes ADD COLUMN head TEXT;
ALTER TABLE writes ADD COLUMN moved_from TEXT;
ALTER TABLE writes ADD COLUMN new_folder TEXT;
-- The batches of revisions that are being made, file after file. Recovery takes back one that outlives its daemon.
CREATE TABLE open_batches (
    session_id TEXT NOT NULL,
    batch INTEGER NOT NULL,
    kind TEXT NOT NULL,  -- `edit`, `revert`, or `restore` of that revert
    PRIMARY KEY (session_id, batch)
);
