-- The one stream of events behind Perfetto and OTF2. Every statement but the first gives the same
-- columns, which src/convert/record.rs numbers from `start` on, and then details of its own:
--     guid, event_id, start, end, owner, name, category, tid, agent, queue, stream, stack_id, parent_stack_id
-- An argument or a counter value has the times and the `owner` of the call or kernel that it describes.
-- The `event_id` of a frame or a reading hides the calls and instants that share it.

-- Without such a track there are no frames and no readings. Those of rocprofv3 go by a category.
CREATE VIEW sampled_tracks AS
SELECT 1 FROM (SELECT name.string AS category FROM rocpd_track track
               LEFT JOIN rocpd_string name ON name.guid = track.guid AND name.id = track.name_id)
WHERE NOT coalesce($is_marker$ OR category = 'SPM', 0) LIMIT 1;

CREATE VIEW argument AS
SELECT region.guid, NULL, region.start, region."end", region.id, arg.name, arg.value,
       NULL, NULL, NULL, NULL, NULL, NULL
FROM rocpd_region region JOIN rocpd_arg arg ON arg.guid = region.guid AND arg.event_id = region.event_id;

-- A frame of a sampled stack is a region that shares its event with a sample.
CREATE VIEW frame AS
SELECT guid, event_id, start, "end", id, name, category, tid, NULL, NULL, NULL, NULL, NULL
FROM regions JOIN (SELECT DISTINCT guid, event_id FROM samples WHERE NOT coalesce($is_marker$, 0)) USING (guid, event_id)
WHERE event_id <> 0;

CREATE VIEW reading AS
SELECT guid, event_id, timestamp, timestamp, id, name, units, NULL, agent_abs_index, NULL, NULL, NULL, NULL,
       CAST(value AS REAL)
FROM $readings$;

CREATE VIEW call AS
SELECT guid, event_id, start, "end", id, $region_name$, category, tid, NULL, NULL, NULL, stack_id, parent_stack_id
FROM regions;

-- Streamed counters (SPM) are stamped in GPU ticks, so they have no place on a timeline.
CREATE VIEW instant AS
SELECT guid, event_id, timestamp, timestamp, id, $region_name$, category, tid, NULL, NULL, NULL, stack_id, parent_stack_id
FROM samples WHERE name IS NOT 'SPM';

CREATE VIEW counter AS
SELECT guid, NULL, start, "end", dispatch_id, counter_name, NULL, tid, agent_abs_index, NULL, NULL, NULL, NULL,
       CAST(value AS REAL)
FROM counters_collection;

CREATE VIEW kernel AS
SELECT guid, NULL, start, "end", dispatch_id, name, category, tid, agent_abs_index, queue_id, stream_id,
       stack_id, parent_stack_id, kernel_id, scratch_size AS Scratch_Size, lds_size AS LDS_Block_Size,
       workgroup_x * workgroup_y * workgroup_z AS workgroup_size, grid_x * grid_y * grid_z AS grid_size
       , nullif(graph_exec_id, 0) AS graph_exec_id, -- if rocpd_kernel_dispatch.graph_exec_id
       iif(graph_exec_id, graph_node_id, NULL) AS graph_node_id -- if rocpd_kernel_dispatch.graph_exec_id
FROM kernels;

CREATE VIEW copy AS
SELECT guid, NULL, start, "end", id, name, category, tid, dst_agent_abs_index, queue_id, stream_id,
       stack_id, parent_stack_id, size AS copy_bytes, src_agent_abs_index AS src_agent_index
       , nullif(graph_exec_id, 0) AS graph_exec_id, -- if rocpd_memory_copy.graph_exec_id
       iif(graph_exec_id, graph_node_id, NULL) AS graph_node_id -- if rocpd_memory_copy.graph_exec_id
FROM memory_copies;

CREATE VIEW allocation AS
SELECT guid, NULL, start, "end", id, type, level, tid, agent_abs_index, queue_id, stream_id,
       stack_id, parent_stack_id, size, address
FROM memory_allocations;

CREATE VIEW graph_launch AS -- if rocpd_graph_launch.kernel_dispatch_count
SELECT guid, NULL, start, "end", id, name, 'HIP_GRAPH', tid, agent_abs_index, queue_id, NULL,
       stack_id, parent_stack_id, graph_exec_id, kernel_dispatch_count
FROM graph_launches;

CREATE VIEW barrier AS -- if rocpd_hip_event.source_queue_id
SELECT guid, NULL, start, "end", id, name, category, tid, agent_abs_index, queue_id, stream_id,
       stack_id, parent_stack_id, hip_event_handle, source_queue_id
FROM hip_events;
