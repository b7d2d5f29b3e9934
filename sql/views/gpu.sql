-- What the GPUs did: kernels, copies, allocations, graph launches and barriers.

CREATE VIEW kernels AS
SELECT kernel.id, kernel.guid, thread.tid, category.string AS category, region.string AS region,
       $kernel_name$ AS name,
       kernel.nid, process.pid, agent.absolute_index AS agent_abs_index, agent.logical_index AS agent_log_index,
       agent.type_index AS agent_type_index, agent.type AS agent_type,
       symbol.code_object_id, kernel.kernel_id, kernel.dispatch_id, kernel.stream_id, kernel.queue_id,
       kernel.graph_exec_id, -- if rocpd_kernel_dispatch.graph_exec_id
       kernel.graph_node_id, -- if rocpd_kernel_dispatch.graph_node_id
       queue.name AS queue, stream.name AS stream, kernel.start, kernel."end", kernel."end" - kernel.start AS duration,
       kernel.grid_size_x AS grid_x, kernel.grid_size_y AS grid_y, kernel.grid_size_z AS grid_z,
       kernel.workgroup_size_x AS workgroup_x, kernel.workgroup_size_y AS workgroup_y,
       kernel.workgroup_size_z AS workgroup_z,
       kernel.group_segment_size AS lds_size, kernel.private_segment_size AS scratch_size,
       symbol.arch_vgpr_count AS vgpr_count, symbol.accum_vgpr_count, symbol.sgpr_count,
       symbol.group_segment_size AS static_lds_size, symbol.private_segment_size AS static_scratch_size,
       kernel.event_id, -- if rocpd_pmc_event.sample_id
       event.stack_id, event.parent_stack_id, event.correlation_id AS corr_id
FROM rocpd_kernel_dispatch kernel
LEFT JOIN rocpd_info_kernel_symbol symbol ON symbol.guid = kernel.guid AND symbol.id = kernel.kernel_id
LEFT JOIN rocpd_info_agent agent ON agent.guid = kernel.guid AND agent.id = kernel.agent_id
LEFT JOIN rocpd_event event ON event.guid = kernel.guid AND event.id = kernel.event_id
LEFT JOIN rocpd_string category ON category.guid = kernel.guid AND category.id = event.category_id
LEFT JOIN rocpd_string region ON region.guid = kernel.guid AND region.id = kernel.region_name_id
LEFT JOIN rocpd_info_process process ON process.guid = kernel.guid AND process.id = kernel.pid
LEFT JOIN rocpd_info_thread thread ON thread.guid = kernel.guid AND thread.id = kernel.tid
LEFT JOIN rocpd_info_queue queue ON queue.guid = kernel.guid AND queue.id = kernel.queue_id
LEFT JOIN rocpd_info_stream stream ON stream.guid = kernel.guid AND stream.id = kernel.stream_id;

CREATE VIEW memory_copies AS
SELECT copy.id, copy.guid, category.string AS category, copy.nid, process.pid, thread.tid,
       copy.start, copy."end", copy."end" - copy.start AS duration, name.string AS name, region.string AS region_name,
       copy.stream_id, copy.queue_id,
       copy.graph_exec_id, -- if rocpd_memory_copy.graph_exec_id
       copy.graph_node_id, -- if rocpd_memory_copy.graph_node_id
       stream.name AS stream_name, queue.name AS queue_name, copy.size,
       target.name AS dst_device, target.absolute_index AS dst_agent_abs_index,
       target.logical_index AS dst_agent_log_index, target.type_index AS dst_agent_type_index,
       target.type AS dst_agent_type, copy.dst_address,
       origin.name AS src_device, origin.absolute_index AS src_agent_abs_index,
       origin.logical_index AS src_agent_log_index, origin.type_index AS src_agent_type_index,
       origin.type AS src_agent_type, copy.src_address,
       event.stack_id, event.parent_stack_id, event.correlation_id AS corr_id
FROM rocpd_memory_copy copy
LEFT JOIN rocpd_string name ON name.guid = copy.guid AND name.id = copy.name_id
LEFT JOIN rocpd_string region ON region.guid = copy.guid AND region.id = copy.region_name_id
LEFT JOIN rocpd_info_agent target ON target.guid = copy.guid AND target.id = copy.dst_agent_id
LEFT JOIN rocpd_info_agent origin ON origin.guid = copy.guid AND origin.id = copy.src_agent_id
LEFT JOIN rocpd_event event ON event.guid = copy.guid AND event.id = copy.event_id
LEFT JOIN rocpd_string category ON category.guid = copy.guid AND category.id = event.category_id
LEFT JOIN rocpd_info_process process ON process.guid = copy.guid AND process.id = copy.pid
LEFT JOIN rocpd_info_thread thread ON thread.guid = copy.guid AND thread.id = copy.tid
LEFT JOIN rocpd_info_queue queue ON queue.guid = copy.guid AND queue.id = copy.queue_id
LEFT JOIN rocpd_info_stream stream ON stream.guid = copy.guid AND stream.id = copy.stream_id;

CREATE VIEW memory_allocations AS
SELECT memory.id, memory.guid, category.string AS category, memory.nid, process.pid, thread.tid,
       memory.start, memory."end", memory."end" - memory.start AS duration, memory.type, memory.level,
       agent.name AS agent_name, agent.absolute_index AS agent_abs_index, agent.logical_index AS agent_log_index,
       agent.type_index AS agent_type_index, agent.type AS agent_type, memory.address, memory.size,
       memory.queue_id, queue.name AS queue_name, memory.stream_id, stream.name AS stream_name,
       event.stack_id, event.parent_stack_id, event.correlation_id AS corr_id
FROM rocpd_memory_allocate memory
LEFT JOIN rocpd_info_agent agent ON agent.guid = memory.guid AND agent.id = memory.agent_id
LEFT JOIN rocpd_event event ON event.guid = memory.guid AND event.id = memory.event_id
LEFT JOIN rocpd_string category ON category.guid = memory.guid AND category.id = event.category_id
LEFT JOIN rocpd_info_process process ON process.guid = memory.guid AND process.id = memory.pid
LEFT JOIN rocpd_info_thread thread ON thread.guid = memory.guid AND thread.id = memory.tid
LEFT JOIN rocpd_info_queue queue ON queue.guid = memory.guid AND queue.id = memory.queue_id
LEFT JOIN rocpd_info_stream stream ON stream.guid = memory.guid AND stream.id = memory.stream_id;

CREATE VIEW scratch_memory AS
SELECT memory.id, memory.guid, memory.nid, process.pid, memory.type AS operation,
       agent.name AS agent_name, agent.absolute_index AS agent_abs_index, agent.logical_index AS agent_log_index,
       agent.type_index AS agent_type_index, agent.type AS agent_type, memory.queue_id, thread.tid,
       json_extract(memory.extdata, '$.flags') AS alloc_flags,
       memory.start, memory."end", memory."end" - memory.start AS duration, memory.size, memory.address,
       event.correlation_id, event.stack_id, event.parent_stack_id, event.correlation_id AS corr_id,
       category.string AS category, event.extdata AS event_extdata
FROM rocpd_memory_allocate memory
LEFT JOIN rocpd_info_agent agent ON agent.guid = memory.guid AND agent.id = memory.agent_id
LEFT JOIN rocpd_event event ON event.guid = memory.guid AND event.id = memory.event_id
LEFT JOIN rocpd_string category ON category.guid = memory.guid AND category.id = event.category_id
LEFT JOIN rocpd_info_process process ON process.guid = memory.guid AND process.id = memory.pid
LEFT JOIN rocpd_info_thread thread ON thread.guid = memory.guid AND thread.id = memory.tid
WHERE memory.level = 'SCRATCH'
ORDER BY memory.start;

CREATE VIEW graph_launches AS -- if rocpd_graph_launch
SELECT launch.id, launch.guid, launch.nid, process.pid, thread.tid, launch.agent_id,
       agent.absolute_index AS agent_abs_index, agent.logical_index AS agent_log_index,
       agent.type_index AS agent_type_index, agent.type AS agent_type,
       launch.queue_id, queue.name AS queue, 'Graph Execution' AS name,
       launch.start, launch."end", launch."end" - launch.start AS duration,
       launch.graph_exec_id, -- if rocpd_graph_launch.graph_exec_id
       launch.kernel_dispatch_count, -- if rocpd_graph_launch.kernel_dispatch_count
       launch.event_id, event.stack_id, event.parent_stack_id, event.correlation_id AS corr_id
FROM rocpd_graph_launch launch
LEFT JOIN rocpd_info_agent agent ON agent.guid = launch.guid AND agent.id = launch.agent_id
LEFT JOIN rocpd_event event ON event.guid = launch.guid AND event.id = launch.event_id
LEFT JOIN rocpd_info_process process ON process.guid = launch.guid AND process.id = launch.pid
LEFT JOIN rocpd_info_thread thread ON thread.guid = launch.guid AND thread.id = launch.tid
LEFT JOIN rocpd_info_queue queue ON queue.guid = launch.guid AND queue.id = launch.queue_id;

CREATE VIEW hip_events AS -- if rocpd_hip_event
SELECT barrier.id, barrier.guid, category.string AS category, barrier.nid, process.pid, thread.tid,
       barrier.start, barrier."end", barrier."end" - barrier.start AS duration, name.string AS name,
       barrier.stream_id, barrier.queue_id, stream.name AS stream_name, queue.name AS queue_name,
       agent.name AS device, agent.absolute_index AS agent_abs_index, agent.logical_index AS agent_log_index,
       agent.type_index AS agent_type_index, agent.type AS agent_type,
       barrier.hip_event_handle, -- if rocpd_hip_event.hip_event_handle
       barrier.source_queue_id, -- if rocpd_hip_event.source_queue_id
       event.stack_id, event.parent_stack_id, event.correlation_id AS corr_id
FROM rocpd_hip_event barrier
LEFT JOIN rocpd_string name ON name.guid = barrier.guid AND name.id = barrier.name_id
LEFT JOIN rocpd_info_agent agent ON agent.guid = barrier.guid AND agent.id = barrier.agent_id
LEFT JOIN rocpd_event event ON event.guid = barrier.guid AND event.id = barrier.event_id
LEFT JOIN rocpd_string category ON category.guid = barrier.guid AND category.id = event.category_id
LEFT JOIN rocpd_info_process process ON process.guid = barrier.guid AND process.id = barrier.pid
LEFT JOIN rocpd_info_thread thread ON thread.guid = barrier.guid AND thread.id = barrier.tid
LEFT JOIN rocpd_info_queue queue ON queue.guid = barrier.guid AND queue.id = barrier.queue_id
LEFT JOIN rocpd_info_stream stream ON stream.guid = barrier.guid AND stream.id = barrier.stream_id;
