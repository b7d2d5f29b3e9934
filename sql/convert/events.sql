-- The one stream of events behind Perfetto and OTF2. Every statement gives the same columns, in the order of
-- `column` in src/convert/record.rs, and then details of its own:
--     guid, start, end, owner, name, category, tid, agent, queue, stream, stack_id, parent_stack_id
-- An argument or a counter value has the times and the `owner` of the call or kernel that it describes.

CREATE VIEW argument AS
SELECT region.guid, region.start, region."end", region.id, arg.name, arg.value,
       NULL, NULL, NULL, NULL, NULL, NULL
FROM rocpd_region region JOIN rocpd_arg arg ON arg.guid = region.guid AND arg.event_id = region.event_id;

CREATE VIEW call AS
SELECT guid, start, "end", id, $region_name$, category, tid, NULL, NULL, NULL, stack_id, parent_stack_id FROM regions;

CREATE VIEW instant AS
SELECT guid, timestamp, timestamp, id, $region_name$, category, tid, NULL, NULL, NULL, stack_id, parent_stack_id
FROM samples;

CREATE VIEW counter AS
SELECT guid, start, "end", dispatch_id, counter_name, NULL, tid, agent_abs_index, NULL, NULL, NULL, NULL,
       CAST(value AS REAL)
FROM counters_collection;

CREATE VIEW kernel AS
SELECT guid, start, "end", dispatch_id, name, category, tid, agent_abs_index, queue_id, stream_id,
       stack_id, parent_stack_id, kernel_id, scratch_size AS Scratch_Size, lds_size AS LDS_Block_Size,
       workgroup_x * workgroup_y * workgroup_z AS workgroup_size, grid_x * grid_y * grid_z AS grid_size
       , nullif(graph_exec_id, 0) AS graph_exec_id, -- if rocpd_kernel_dispatch.graph_exec_id
       iif(graph_exec_id, graph_node_id, NULL) AS graph_node_id -- if rocpd_kernel_dispatch.graph_exec_id
FROM kernels;

CREATE VIEW copy AS
SELECT guid, start, "end", id, name, category, tid, dst_agent_abs_index, queue_id, stream_id,
       stack_id, parent_stack_id, size AS copy_bytes, src_agent_abs_index AS src_agent_index
       , nullif(graph_exec_id, 0) AS graph_exec_id, -- if rocpd_memory_copy.graph_exec_id
       iif(graph_exec_id, graph_node_id, NULL) AS graph_node_id -- if rocpd_memory_copy.graph_exec_id
FROM memory_copies;

CREATE VIEW allocation AS
SELECT guid, start, "end", id, type, level, tid, agent_abs_index, queue_id, stream_id,
       stack_id, parent_stack_id, size, address
FROM memory_allocations;

CREATE VIEW graph_launch AS -- if rocpd_graph_launch.kernel_dispatch_count
SELECT guid, start, "end", id, name, 'HIP_GRAPH', tid, agent_abs_index, queue_id, NULL,
       stack_id, parent_stack_id, graph_exec_id, kernel_dispatch_count
FROM graph_launches;

CREATE VIEW barrier AS -- if rocpd_hip_event.source_queue_id
SELECT guid, start, "end", id, name, category, tid, agent_abs_index, queue_id, stream_id,
       stack_id, parent_stack_id, hip_event_handle, source_queue_id
FROM hip_events;
