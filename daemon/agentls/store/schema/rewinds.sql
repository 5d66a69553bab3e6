-- The places that a rewind took, until their rows have been removed.
CREATE TABLE rewound (session_id TEXT NOT NULL, first INTEGER NOT NULL, last INTEGER NOT NULL, UNIQUE (session_id, last));
CREATE VIEW live_messages AS SELECT * FROM messages WHERE NOT EXISTS (
    SELECT 1 FROM rewound WHERE session_id = messages.session_id AND messages.seq BETWEEN first AND last
);
CREATE VIEW live_parts AS SELECT * FROM parts WHERE NOT EXISTS (
    SELECT 1 FROM rewound WHERE session_id = parts.session_id AND parts.message_seq BETWEEN first AND last
);
CREATE INDEX events_plans ON events (session_id, seq) WHERE type = 'plan.updated';
