-- An input's `result` is now the `seq` of the event that ended its turn. A copy for each input grew with their square.
UPDATE inputs SET result = ends.seq FROM (
    SELECT session_id, value AS input_id, max(seq) AS seq FROM events, json_each(events.data, '$.inputIds')
    WHERE events.type = 'turn.ended' AND json_valid(events.data) GROUP BY 1, 2
) AS ends WHERE inputs.session_id = ends.session_id AND inputs.id = input_id AND result != 'null';
