-- The search index takes only the start of these from now on. The length is `INDEXED_LENGTH` in `projections.py`.
CREATE INDEX messages_long_prompts ON messages (session_id, seq) WHERE type = 'user' AND length(data) > 250000;
