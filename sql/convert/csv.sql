-- The files of `convert -f csv`, under rocpd's names and headers. Rows are put in order afterwards.
-- $agent$, $src_agent$ and $dst_agent$ are the labels that --agent-index-value asks for.

CREATE VIEW kernel_trace AS
SELECT guid, 'KERNEL_DISPATCH' AS kind, $agent$ AS agent_id, queue_id, stream_id,
       graph_exec_id, -- if rocpd_kernel_dispatch.graph_exec_id
       graph_node_id, -- if rocpd_kernel_dispatch.graph_node_id
       tid AS thread_id, dispatch_id, kernel_id, name AS kernel_name, stack_id AS correlation_id,
       start AS start_timestamp, "end" AS end_timestamp, lds_size AS lds_block_size, scratch_size,
       vgpr_count, accum_vgpr_count, sgpr_count,
       workgroup_x AS workgroup_size_x, workgroup_y AS workgroup_size_y, workgroup_z AS workgroup_size_z,
       grid_x AS grid_size_x, grid_y AS grid_size_y, grid_z AS grid_size_z
FROM kernels;

CREATE VIEW memory_copy_trace AS
SELECT guid, 'MEMORY_COPY' AS kind, name AS direction, stream_id,
       graph_exec_id, -- if rocpd_memory_copy.graph_exec_id
       graph_node_id, -- if rocpd_memory_copy.graph_node_id
       $src_agent$ AS source_agent_id, $dst_agent$ AS destination_agent_id, stack_id AS correlation_id,
       start AS start_timestamp, "end" AS end_timestamp
FROM memory_copies;

CREATE VIEW memory_allocation_trace AS
SELECT guid, 'MEMORY_ALLOCATION' AS kind,
       CASE level WHEN 'REAL' THEN 'MEMORY_ALLOCATION_' WHEN 'VIRTUAL' THEN 'MEMORY_ALLOCATION_VMEM_'
                  WHEN 'SCRATCH' THEN 'SCRATCH_MEMORY_' END
           || CASE type WHEN 'ALLOC' THEN 'ALLOCATE' WHEN 'FREE' THEN 'FREE' END AS operation,
       $agent$ AS agent_id, size AS allocation_size, printf('0x%016X', address) AS address,
       stack_id AS correlation_id, start AS start_timestamp, "end" AS end_timestamp
FROM memory_allocations;

CREATE VIEW scratch_memory_trace AS
SELECT guid, 'SCRATCH_MEMORY' AS kind, 'SCRATCH_MEMORY_' || operation AS operation, $agent$ AS agent_id, queue_id,
       tid AS thread_id, alloc_flags, start AS start_timestamp, "end" AS end_timestamp
FROM scratch_memory;

-- Markers go by their text, and those that are instants are here too.
CREATE VIEW regions_trace AS
SELECT guid, category AS domain, $region_name$ AS function, pid AS process_id, tid AS thread_id,
       stack_id AS correlation_id, start AS start_timestamp, "end" AS end_timestamp
FROM (SELECT * FROM regions UNION ALL SELECT * FROM sample_regions WHERE $is_marker$);

CREATE VIEW counter_collection_trace AS
SELECT guid, stack_id AS correlation_id, dispatch_id, $agent$ AS agent_id, queue_id, pid AS process_id,
       tid AS thread_id, grid_size, kernel_id, kernel_name, workgroup_size, lds_block_size, scratch_size,
       vgpr_count, accum_vgpr_count, sgpr_count, counter_name, value AS counter_value,
       start AS start_timestamp, "end" AS end_timestamp
FROM counters_collection;

-- A location has more parts from schema 3.0.5 on.
CREATE VIEW spm_counter_collection_trace AS -- if rocpd_pmc_event.sample_id
SELECT guid, stack_id AS correlation_id, dispatch_id, $agent$ AS agent_id, queue_id, pid AS process_id,
       tid AS thread_id, grid_size, kernel_id, kernel_name, workgroup_size, lds_block_size, scratch_size,
       vgpr_count, accum_vgpr_count, sgpr_count,
       coalesce(
           printf('%s[XCC: %s, Instance: %s, SE: %s, SA: %s, WGP: %s]', -- if rocpd_info_pmc.wgp
                  counter_name, xcc, instance, shader_engine, shader_array, wgp), -- if rocpd_info_pmc.wgp
           printf('%s[XCC: %s, SE: %s, Instance: %s]', counter_name, xcc, shader_engine, instance),
           NULL) AS counter_name,
       value AS counter_value, timestamp
FROM spm_counters;

CREATE VIEW graph_launch_trace AS -- if rocpd_graph_launch.kernel_dispatch_count
SELECT guid, 'Graph Launch' AS kind, $agent$ AS agent_id, queue_id, tid AS thread_id, stack_id AS correlation_id,
       start AS start_timestamp, "end" AS end_timestamp, duration, graph_exec_id, kernel_dispatch_count
FROM graph_launches;

CREATE VIEW hip_event_trace AS -- if rocpd_hip_event.source_queue_id
SELECT guid, 'HIP_EVENT' AS kind, name AS operation, $agent$ AS agent_id, queue_id, stream_id, tid AS thread_id,
       hip_event_handle AS event_handle, source_queue_id, stack_id AS correlation_id,
       start AS start_timestamp, "end" AS end_timestamp, duration
FROM hip_events;

-- rocpd has no such file.
CREATE VIEW readings_trace AS
SELECT guid, name, $agent$ AS agent_id, value, units, timestamp FROM $readings$;
