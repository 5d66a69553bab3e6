-- 0.1.0 could delete a session during a revert, which then went on to write rows for it.
DELETE FROM events WHERE session_id NOT IN (SELECT session_id FROM sessions UNION SELECT session_id FROM events WHERE type = 'session.created');
DELETE FROM revisions WHERE session_id NOT IN (SELECT session_id FROM sessions UNION SELECT session_id FROM events);
DELETE FROM skipped WHERE session_id NOT IN (SELECT session_id FROM sessions UNION SELECT session_id FROM events);
DELETE FROM blob_owners WHERE owner LIKE 'changes:%' AND substr(owner, 9) NOT IN (SELECT session_id FROM sessions UNION SELECT session_id FROM events);
DELETE FROM blobs WHERE hash NOT IN (SELECT hash FROM blob_owners);
CREATE INDEX sessions_by_workspace ON sessions (workspace);
