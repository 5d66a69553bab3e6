-- The truth.
CREATE TABLE events (
    session_id TEXT NOT NULL,
    seq INTEGER NOT NULL,
    type TEXT NOT NULL,
    version INTEGER NOT NULL,
    time INTEGER NOT NULL,
    data TEXT NOT NULL,
    UNIQUE (session_id, seq)
);

-- Content by its SHA-256, kept for as long as an owner refers to it.
CREATE TABLE blobs (hash TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE blob_owners (owner TEXT NOT NULL, hash TEXT NOT NULL, PRIMARY KEY (owner, hash)) WITHOUT ROWID;
CREATE INDEX blob_owners_by_hash ON blob_owners (hash);

-- The text of open parts, in pieces, so that a crash loses little of it. Not part of the log.
CREATE TABLE checkpoints (part_id TEXT NOT NULL, text TEXT NOT NULL);
CREATE INDEX checkpoints_by_part ON checkpoints (part_id);

CREATE TABLE saved_rules (workspace TEXT NOT NULL, rule TEXT NOT NULL, UNIQUE (workspace, rule));

-- Projections: each can be rebuilt from the events. `data` is the wire's JSON.
CREATE TABLE sessions (
    session_id TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    parent_id TEXT,
    running INTEGER NOT NULL,
    updated INTEGER NOT NULL,
    data TEXT NOT NULL,
    last_run TEXT
);
CREATE INDEX sessions_by_recency ON sessions (parent_id, updated, session_id);
CREATE INDEX sessions_running ON sessions (session_id) WHERE running;

-- Notes to the model are kept here too, in their place, with the type `note`.
CREATE TABLE messages (
    key INTEGER PRIMARY KEY,
    session_id TEXT NOT NULL,
    seq INTEGER NOT NULL,
    id TEXT NOT NULL,
    type TEXT NOT NULL,
    data TEXT NOT NULL,
    UNIQUE (session_id, seq),
    UNIQUE (session_id, id)
);
CREATE INDEX messages_compactions ON messages (session_id, seq) WHERE type = 'compaction';
CREATE INDEX messages_prompts ON messages (session_id, seq) WHERE type = 'user';

CREATE TABLE parts (
    key INTEGER PRIMARY KEY,
    session_id TEXT NOT NULL,
    message_seq INTEGER NOT NULL,
    id TEXT NOT NULL,
    data TEXT NOT NULL,
    intents TEXT,
    UNIQUE (session_id, message_seq, id)
);

CREATE TABLE inputs (
    session_id TEXT NOT NULL,
    id TEXT NOT NULL,
    seq INTEGER NOT NULL,
    status TEXT NOT NULL,
    digest TEXT,
    data TEXT NOT NULL,
    result TEXT,
    UNIQUE (session_id, id)
);
CREATE INDEX inputs_open ON inputs (session_id, status, seq) WHERE result IS NULL;

CREATE TABLE asks (id TEXT PRIMARY KEY, session_id TEXT NOT NULL, open INTEGER NOT NULL, answer TEXT, data TEXT NOT NULL);
CREATE INDEX asks_by_session ON asks (session_id, open);
CREATE INDEX asks_open ON asks (open) WHERE open;

CREATE TABLE context (session_id TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, UNIQUE (session_id, key));

CREATE TABLE artifacts (session_id TEXT NOT NULL, seq INTEGER NOT NULL, data TEXT NOT NULL, UNIQUE (session_id, seq));

-- One row per message, whose rowid is the message's key.
CREATE VIRTUAL TABLE search USING fts5 (text, tokenize = 'unicode61 remove_diacritics 2');
