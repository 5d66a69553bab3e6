-- An input's `result` is now the `seq` of the event that ended its turn. A copy for each input grew with their square.
CREATE TABLE ends (session_id TEXT, input_id TEXT, seq INTEGER, PRIMARY KEY (session_id, input_id));
INSERT INTO ends SELECT session_id, value, max(seq) FROM events, json_each(events.data, '$.inputIds')
WHERE events.type = 'turn.ended' AND json_valid(events.data) GROUP BY 1, 2;
UPDATE inputs SET result = ifnull(
    (SELECT seq FROM ends WHERE ends.session_id = inputs.session_id AND input_id = inputs.id), result
) WHERE result != 'null';
DROP TABLE ends;
