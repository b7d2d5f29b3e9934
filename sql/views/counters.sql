-- Hardware counters. A value belongs to the dispatch that shares its event.

CREATE VIEW pmc_info AS
SELECT counter.id, counter.guid, counter.nid, process.pid, agent.absolute_index AS agent_abs_index,
       counter.is_constant, counter.is_derived, counter.name, counter.description, counter.block, counter.expression
FROM rocpd_info_pmc counter
JOIN rocpd_info_agent agent ON agent.guid = counter.guid AND agent.id = counter.agent_id
JOIN rocpd_info_process process ON process.guid = counter.guid AND process.id = counter.pid;

CREATE VIEW pmc_events AS
SELECT reading.id, reading.guid, reading.pmc_id, reading.event_id, category.string AS category,
       symbol.display_name AS name, kernel.nid, process.pid, kernel.dispatch_id,
       kernel.start, kernel."end", kernel."end" - kernel.start AS duration,
       counter.name AS counter_name, reading.value AS counter_value
FROM rocpd_pmc_event reading
JOIN rocpd_kernel_dispatch kernel ON kernel.guid = reading.guid AND kernel.event_id = reading.event_id
LEFT JOIN rocpd_info_pmc counter ON counter.guid = reading.guid AND counter.id = reading.pmc_id
LEFT JOIN rocpd_event event ON event.guid = kernel.guid AND event.id = kernel.event_id
LEFT JOIN rocpd_string category ON category.guid = kernel.guid AND category.id = event.category_id
LEFT JOIN rocpd_info_kernel_symbol symbol ON symbol.guid = kernel.guid AND symbol.id = kernel.kernel_id
LEFT JOIN rocpd_info_process process ON process.guid = kernel.guid AND process.id = kernel.pid;

-- The hardware instances of a counter are summed first, while the rows are still narrow.
CREATE VIEW counters_collection AS
SELECT reading.id, reading.guid, kernel.dispatch_id, kernel.kernel_id, reading.event_id,
       event.correlation_id, event.stack_id, event.parent_stack_id, process.pid, thread.tid, kernel.agent_id,
       agent.absolute_index AS agent_abs_index, agent.logical_index AS agent_log_index,
       agent.type_index AS agent_type_index, agent.type AS agent_type, kernel.queue_id,
       kernel.grid_size_x, kernel.grid_size_y, kernel.grid_size_z,
       kernel.grid_size_x * kernel.grid_size_y * kernel.grid_size_z AS grid_size,
       $kernel_name$ AS kernel_name,
       region.string AS kernel_region, kernel.workgroup_size_x, kernel.workgroup_size_y, kernel.workgroup_size_z,
       kernel.workgroup_size_x * kernel.workgroup_size_y * kernel.workgroup_size_z AS workgroup_size,
       kernel.group_segment_size AS lds_block_size, kernel.private_segment_size AS scratch_size,
       symbol.arch_vgpr_count AS vgpr_count, symbol.accum_vgpr_count, symbol.sgpr_count,
       reading.name AS counter_name, counter.symbol AS counter_symbol, counter.component, counter.description,
       counter.block, counter.expression, counter.value_type, reading.pmc_id AS counter_id, reading.value,
       kernel.start, kernel."end", counter.is_constant, counter.is_derived, kernel."end" - kernel.start AS duration,
       category.string AS category, kernel.nid, event.extdata, symbol.code_object_id
FROM (SELECT instance.guid, instance.event_id, counter.name,
             min(instance.id) AS id, min(instance.pmc_id) AS pmc_id, sum(instance.value) AS value
      FROM rocpd_pmc_event instance
      LEFT JOIN rocpd_info_pmc counter ON counter.guid = instance.guid AND counter.id = instance.pmc_id
      WHERE instance.sample_id IS NULL -- if rocpd_pmc_event.sample_id
      GROUP BY instance.guid, instance.event_id, counter.name) reading
JOIN rocpd_kernel_dispatch kernel ON kernel.guid = reading.guid AND kernel.event_id = reading.event_id
LEFT JOIN rocpd_info_pmc counter ON counter.guid = reading.guid AND counter.id = reading.pmc_id
LEFT JOIN rocpd_event event ON event.guid = kernel.guid AND event.id = kernel.event_id
LEFT JOIN rocpd_string category ON category.guid = kernel.guid AND category.id = event.category_id
LEFT JOIN rocpd_string region ON region.guid = kernel.guid AND region.id = kernel.region_name_id
LEFT JOIN rocpd_info_kernel_symbol symbol ON symbol.guid = kernel.guid AND symbol.id = kernel.kernel_id
LEFT JOIN rocpd_info_agent agent ON agent.guid = kernel.guid AND agent.id = kernel.agent_id
LEFT JOIN rocpd_info_process process ON process.guid = kernel.guid AND process.id = kernel.pid
LEFT JOIN rocpd_info_thread thread ON thread.guid = kernel.guid AND thread.id = kernel.tid;

-- Schemas 3.0.3 and 3.0.4 keep a value's location beside it; from 3.0.5 it is part of the counter.
CREATE VIEW spm_counters AS -- if rocpd_pmc_event.sample_id
SELECT reading.id, reading.guid, kernel.dispatch_id, kernel.kernel_id, reading.event_id,
       event.correlation_id, event.stack_id, event.parent_stack_id, process.pid, thread.tid, kernel.agent_id,
       agent.absolute_index AS agent_abs_index, agent.logical_index AS agent_log_index,
       agent.type_index AS agent_type_index, agent.type AS agent_type, kernel.queue_id,
       kernel.grid_size_x, kernel.grid_size_y, kernel.grid_size_z,
       kernel.grid_size_x * kernel.grid_size_y * kernel.grid_size_z AS grid_size,
       $kernel_name$ AS kernel_name,
       region.string AS kernel_region, kernel.workgroup_size_x, kernel.workgroup_size_y, kernel.workgroup_size_z,
       kernel.workgroup_size_x * kernel.workgroup_size_y * kernel.workgroup_size_z AS workgroup_size,
       kernel.group_segment_size AS lds_block_size, kernel.private_segment_size AS scratch_size,
       symbol.arch_vgpr_count AS vgpr_count, symbol.accum_vgpr_count, symbol.sgpr_count,
       counter.name AS counter_name, counter.symbol AS counter_symbol, counter.component, counter.description,
       counter.block, counter.expression, counter.value_type, reading.pmc_id AS counter_id,
       coalesce(NULL,
         reading.xcc, -- if rocpd_pmc_event.xcc
         counter.xcc, -- if rocpd_info_pmc.xcc
         NULL) AS xcc,
       coalesce(NULL,
         reading.shader_engine, -- if rocpd_pmc_event.shader_engine
         counter.shader_engine, -- if rocpd_info_pmc.shader_engine
         NULL) AS shader_engine,
       counter.shader_array, -- if rocpd_info_pmc.shader_array
       counter.wgp, -- if rocpd_info_pmc.wgp
       coalesce(NULL,
         reading.instance, -- if rocpd_pmc_event.instance
         counter.instance, -- if rocpd_info_pmc.instance
         NULL) AS instance,
       reading.value, sample.timestamp, counter.is_constant, counter.is_derived,
       category.string AS category, kernel.nid, event.extdata, symbol.code_object_id
FROM rocpd_pmc_event reading
JOIN rocpd_sample sample ON sample.guid = reading.guid AND sample.id = reading.sample_id
JOIN rocpd_kernel_dispatch kernel ON kernel.guid = reading.guid AND kernel.event_id = reading.event_id
LEFT JOIN rocpd_info_pmc counter ON counter.guid = reading.guid AND counter.id = reading.pmc_id
LEFT JOIN rocpd_event event ON event.guid = kernel.guid AND event.id = kernel.event_id
LEFT JOIN rocpd_string category ON category.guid = kernel.guid AND category.id = event.category_id
LEFT JOIN rocpd_string region ON region.guid = kernel.guid AND region.id = kernel.region_name_id
LEFT JOIN rocpd_info_kernel_symbol symbol ON symbol.guid = kernel.guid AND symbol.id = kernel.kernel_id
LEFT JOIN rocpd_info_agent agent ON agent.guid = kernel.guid AND agent.id = kernel.agent_id
LEFT JOIN rocpd_info_process process ON process.guid = kernel.guid AND process.id = kernel.pid
LEFT JOIN rocpd_info_thread thread ON thread.guid = kernel.guid AND thread.id = kernel.tid;

-- Power, temperature, memory use and the like, which belong to a device and to no dispatch.
CREATE VIEW readings AS
SELECT ranks.rank, ranks.hostname, reading.*
FROM $readings$ reading JOIN rankfold_partitions ranks ON ranks.guid = reading.guid;
