-- What the host's threads did: calls, instants, markers and their arguments.

CREATE VIEW regions AS
SELECT region.id, region.guid, category.string AS category, name.string AS name, region.nid, process.pid, thread.tid,
       region.start, region."end", region."end" - region.start AS duration, region.event_id,
       event.stack_id, event.parent_stack_id, event.correlation_id AS corr_id,
       event.extdata, event.call_stack, event.line_info
FROM rocpd_region region
LEFT JOIN rocpd_event event ON event.guid = region.guid AND event.id = region.event_id
LEFT JOIN rocpd_string category ON category.guid = region.guid AND category.id = event.category_id
LEFT JOIN rocpd_string name ON name.guid = region.guid AND name.id = region.name_id
LEFT JOIN rocpd_info_process process ON process.guid = region.guid AND process.id = region.pid
LEFT JOIN rocpd_info_thread thread ON thread.guid = region.guid AND thread.id = region.tid;

CREATE VIEW samples AS
SELECT sample.id, sample.guid, category.string AS category, name.string AS name, track.nid, process.pid, thread.tid,
       sample.timestamp, sample.event_id, event.stack_id, event.parent_stack_id, event.correlation_id AS corr_id,
       event.extdata, event.call_stack, event.line_info
FROM rocpd_sample sample
LEFT JOIN rocpd_track track ON track.guid = sample.guid AND track.id = sample.track_id
LEFT JOIN rocpd_event event ON event.guid = sample.guid AND event.id = sample.event_id
LEFT JOIN rocpd_string category ON category.guid = sample.guid AND category.id = event.category_id
LEFT JOIN rocpd_string name ON name.guid = sample.guid AND name.id = track.name_id
LEFT JOIN rocpd_info_process process ON process.guid = sample.guid AND process.id = track.pid
LEFT JOIN rocpd_info_thread thread ON thread.guid = sample.guid AND thread.id = track.tid;

-- AMD's view spells END in capitals.
CREATE VIEW sample_regions AS
SELECT id, guid, category, name, nid, pid, tid, timestamp AS start, timestamp AS "END", 0 AS duration, event_id,
       stack_id, parent_stack_id, corr_id, extdata, call_stack, line_info
FROM samples;

CREATE VIEW regions_and_samples AS
SELECT * FROM regions UNION ALL SELECT * FROM sample_regions;

-- A marker's text is in its event. Early files name every range after the ROCTx function, which is `api` here.
CREATE VIEW markers AS
SELECT id, guid, category,
       $marker_name$ AS name,
       nid, pid, tid, start, "end", duration, event_id, stack_id, parent_stack_id, corr_id, name AS api, extdata
FROM regions_and_samples
WHERE $is_marker$;

CREATE VIEW region_args AS
SELECT region.id, region.guid, region.nid, process.pid, arg.type, arg.name, arg.value
FROM rocpd_region region
LEFT JOIN rocpd_info_process process ON process.guid = region.guid AND process.id = region.pid
JOIN rocpd_arg arg ON arg.guid = region.guid AND arg.event_id = region.event_id;

CREATE VIEW events_args AS
SELECT arg.event_id, category.string AS category, event.stack_id, event.parent_stack_id, event.correlation_id,
       arg.position AS arg_position, arg.type AS arg_type, arg.name AS arg_name, arg.value AS arg_value,
       event.call_stack, event.line_info, arg.extdata
FROM rocpd_arg arg
JOIN rocpd_event event ON event.guid = arg.guid AND event.id = arg.event_id
LEFT JOIN rocpd_string category ON category.guid = arg.guid AND category.id = event.category_id;

CREATE VIEW stream_args AS
SELECT arg.id AS argument_id, arg.event_id, arg.position AS arg_position, arg.type AS arg_type, arg.value AS arg_value,
       json_extract(arg.extdata, '$.stream_id') AS stream_id, stream.nid, process.pid, stream.name AS stream_name, stream.extdata
FROM rocpd_arg arg
JOIN rocpd_info_stream stream ON stream.guid = arg.guid AND stream.id = json_extract(arg.extdata, '$.stream_id')
JOIN rocpd_info_process process ON process.guid = stream.guid AND process.id = stream.pid
WHERE arg.name = 'stream';
