-- Who ran, where, and with what code.
--
-- In all files of this folder, a line that ends with `-- if NAME` is kept only when some input has that table or
-- table.column. On a CREATE line it decides the whole view. Every join includes guid.
-- Merged files store these views, so they keep to the SQL of SQLite 3.26, which RHEL 8 ships.

CREATE VIEW ranks AS
SELECT guid, rank, hostname, pid, source, rank_source FROM rankfold_partitions;

CREATE VIEW clocks AS
SELECT DISTINCT hostname, clock_method AS method, clock_offset_ns AS offset_ns, clock_drift_ppm AS drift_ppm,
       clock_anchors AS anchors, clock_residual_ns AS residual_ns, clock_origin_ns AS origin_ns, nid
FROM rankfold_partitions;

CREATE VIEW processes AS
SELECT node.id AS nid, node.machine_id, node.system_name, node.hostname, node."release" AS system_release,
       node.version AS system_version, process.guid, process.ppid, process.pid,
       process.init, process.start, process."end", process.fini, process.command
FROM rocpd_info_process process
JOIN rocpd_info_node node ON node.guid = process.guid AND node.id = process.nid;

CREATE VIEW threads AS
SELECT node.id AS nid, node.machine_id, node.system_name, node.hostname, node."release" AS system_release,
       node.version AS system_version, thread.guid, process.ppid, process.pid,
       thread.tid, thread.start, thread."end", thread.name
FROM rocpd_info_thread thread
JOIN rocpd_info_node node ON node.guid = thread.guid AND node.id = thread.nid
JOIN rocpd_info_process process ON process.guid = thread.guid AND process.id = thread.pid;

CREATE VIEW code_objects AS
SELECT code.id, code.guid, code.nid, process.pid, agent.absolute_index AS agent_abs_index,
       code.uri, code.load_base, code.load_size, code.load_delta, code.storage_type AS storage_type_str,
       json_extract(code.extdata, '$.size') AS code_object_size, json_extract(code.extdata, '$.storage_type') AS storage_type,
       json_extract(code.extdata, '$.memory_base') AS memory_base, json_extract(code.extdata, '$.memory_size') AS memory_size
FROM rocpd_info_code_object code
JOIN rocpd_info_agent agent ON agent.guid = code.guid AND agent.id = code.agent_id
JOIN rocpd_info_process process ON process.guid = code.guid AND process.id = code.pid;

CREATE VIEW kernel_symbols AS
SELECT symbol.id, symbol.guid, symbol.nid, process.pid, symbol.code_object_id, symbol.kernel_name, symbol.display_name,
       symbol.kernel_object, symbol.kernarg_segment_size, symbol.kernarg_segment_alignment,
       symbol.group_segment_size, symbol.private_segment_size,
       symbol.sgpr_count, symbol.arch_vgpr_count, symbol.accum_vgpr_count,
       json_extract(symbol.extdata, '$.size') AS kernel_symbol_size,
       json_extract(symbol.extdata, '$.kernel_id') AS kernel_id,
       json_extract(symbol.extdata, '$.kernel_code_entry_byte_offset') AS kernel_code_entry_byte_offset,
       json_extract(symbol.extdata, '$.formatted_kernel_name') AS formatted_kernel_name,
       json_extract(symbol.extdata, '$.demangled_kernel_name') AS demangled_kernel_name,
       json_extract(symbol.extdata, '$.truncated_kernel_name') AS truncated_kernel_name,
       json_extract(symbol.extdata, '$.kernel_address.handle') AS kernel_address
FROM rocpd_info_kernel_symbol symbol
JOIN rocpd_info_process process ON process.guid = symbol.guid AND process.id = symbol.pid;
