-- Maps one process of an .rpd file, attached as `old`, onto the rocpd tables. `me` describes the
-- process; it and the owners of calls and operations come from sql/rpd_processes.sql.
-- Calls and GPU operations are numbered apart in .rpd,
-- so a call's event is 2·id and an operation's 2·id + 1.

-- Each operation with the call that launched it.
CREATE TEMP TABLE op AS
SELECT o.id, o.gpuId AS gpu, o.queueId AS queue, o.start, o."end", o.description_id, kind.string AS kind,
       call.id AS call_id, call.tid,
       -- These two calls take their grid in work-items, and all others in blocks.
       api.string IN ('hipExtModuleLaunchKernel', 'hipHccModuleLaunchKernel') AS is_in_work_items
FROM me CROSS JOIN op_owner owner USING (pid)
CROSS JOIN old.rocpd_op o ON o.id = owner.id
LEFT JOIN old.rocpd_string kind ON kind.id = o.opType_id
LEFT JOIN old.rocpd_api call ON call.id = owner.call_id
LEFT JOIN old.rocpd_string api ON api.id = call.apiName_id
WHERE kind.string IN ('KernelExecution', 'Task') OR kind.string GLOB 'Copy*';

-- The names that rocpd gives to kinds of copy and of call.
CREATE TEMP VIEW copy AS
SELECT *, CASE kind WHEN 'CopyHostToDevice' THEN 'MEMORY_COPY_HOST_TO_DEVICE'
                    WHEN 'CopyDeviceToHost' THEN 'MEMORY_COPY_DEVICE_TO_HOST'
                    WHEN 'CopyDeviceToDevice' THEN 'MEMORY_COPY_DEVICE_TO_DEVICE' ELSE kind END AS name
FROM op WHERE kind GLOB 'Copy*';

CREATE TEMP TABLE call AS
SELECT a.id, a.tid, a.start, a."end", coalesce(name.string, '') AS name, nullif(args.string, '') AS args,
       CASE WHEN name.string = 'UserMarker' THEN 'MARKER_CORE_RANGE_API'
            WHEN name.string GLOB 'hip*' OR name.string GLOB '__hip*' OR name.string GLOB 'cuda*' THEN 'HIP_RUNTIME_API'
            WHEN name.string GLOB 'hsa_*' THEN 'HSA_CORE_API' ELSE 'HOST' END AS category
FROM me CROSS JOIN call_owner owner USING (pid)
CROSS JOIN old.rocpd_api a ON a.id = owner.id
LEFT JOIN old.rocpd_string name ON name.id = a.apiName_id
LEFT JOIN old.rocpd_string args ON args.id = a.args_id;

INSERT INTO "rocpd_string$suffix$" (string)
SELECT '' UNION SELECT 'KERNEL_DISPATCH' UNION SELECT 'MEMORY_COPY'
UNION SELECT name FROM copy UNION SELECT name FROM call UNION SELECT category FROM call;

CREATE TEMP VIEW word AS SELECT id, string FROM "rocpd_string$suffix$";

INSERT INTO "rocpd_info_node$suffix$" (id, hash, machine_id, hostname) SELECT nid, nid, hostname, hostname FROM me;

INSERT INTO "rocpd_info_process$suffix$" (id, nid, pid, init, start, fini, "end")
SELECT pid, nid, pid, first, first, last, last
FROM me, (SELECT min(start) AS first, max("end") AS last FROM (SELECT start, "end" FROM call UNION ALL SELECT start, "end" FROM op));

INSERT INTO "rocpd_info_thread$suffix$" (id, nid, pid, tid) SELECT DISTINCT tid, nid, pid, tid FROM call, me;

-- .rpd has no agent for the host, and copies need one.
INSERT INTO "rocpd_info_agent$suffix$" (id, nid, pid, type, absolute_index, logical_index, type_index, name)
SELECT DISTINCT gpu, nid, pid, 'GPU', gpu, gpu, gpu, 'GPU ' || gpu FROM op, me;
INSERT INTO "rocpd_info_agent$suffix$" (id, nid, pid, type, type_index, name)
SELECT (SELECT min(-1, coalesce(min(gpu), 0) - 1) FROM op), nid, pid, 'CPU', 0, 'Host' FROM me;

INSERT INTO "rocpd_info_queue$suffix$" (id, nid, pid, name) SELECT DISTINCT queue, nid, pid, 'Queue ' || queue FROM op, me;

-- .rpd names the stream of a call but not of a graph's kernels; the queue is known for all.
INSERT INTO "rocpd_info_stream$suffix$" (id, nid, pid, name) SELECT DISTINCT queue, nid, pid, 'Stream ' || queue FROM op, me;

INSERT INTO "rocpd_info_code_object$suffix$" (id, nid, pid) SELECT 0, nid, pid FROM me;

INSERT INTO "rocpd_info_kernel_symbol$suffix$" (id, nid, pid, code_object_id, kernel_name, display_name)
SELECT used.description_id, nid, pid, 0, name.string, name.string
FROM (SELECT DISTINCT description_id FROM op WHERE kind NOT GLOB 'Copy*') used
LEFT JOIN old.rocpd_string name ON name.id = used.description_id, me;

INSERT INTO "rocpd_event$suffix$" (id, category_id, stack_id, parent_stack_id, correlation_id, extdata)
SELECT 2 * call.id, word.id, call.id, 0, 0, iif(name = 'UserMarker', json_object('message', args), '{}')
FROM call JOIN word ON word.string = category
UNION ALL
SELECT 2 * op.id + 1, word.id, call_id, call_id, 0, '{}'
FROM op JOIN word ON word.string = iif(kind GLOB 'Copy*', 'MEMORY_COPY', 'KERNEL_DISPATCH')
ORDER BY 1;

INSERT INTO "rocpd_region$suffix$" (id, nid, pid, tid, start, "end", name_id, event_id)
SELECT call.id, nid, pid, tid, start, "end", word.id, 2 * call.id FROM call JOIN word ON word.string = name, me ORDER BY 1;

INSERT INTO "rocpd_arg$suffix$" (event_id, position, type, name, value)
SELECT 2 * id, 0, 'text', 'args', args FROM call WHERE args IS NOT NULL AND name <> 'UserMarker' ORDER BY id;

-- Sizes are 0 where the file has none, as for the kernels of a graph.
INSERT INTO "rocpd_kernel_dispatch$suffix$" (
  id, nid, pid, tid, agent_id, kernel_id, dispatch_id, queue_id, stream_id, start, "end",
  private_segment_size, group_segment_size, workgroup_size_x, workgroup_size_y, workgroup_size_z,
  grid_size_x, grid_size_y, grid_size_z, region_name_id, event_id)
SELECT op.id, nid, pid, tid, gpu, description_id, op.id, queue, queue, start, "end",
       nullif(privateSegmentSize, ''), nullif(groupSegmentSize, ''),
       coalesce(workgroupX + 0, 0), coalesce(workgroupY + 0, 0), coalesce(workgroupZ + 0, 0),
       coalesce(gridX * iif(is_in_work_items, 1, workgroupX), 0),
       coalesce(gridY * iif(is_in_work_items, 1, workgroupY), 0),
       coalesce(gridZ * iif(is_in_work_items, 1, workgroupZ), 0),
       (SELECT id FROM word WHERE string = ''), 2 * op.id + 1
FROM op LEFT JOIN old.rocpd_kernelapi launch ON launch.api_ptr_id = call_id, me
WHERE kind NOT GLOB 'Copy*' ORDER BY 1;

INSERT INTO "rocpd_memory_copy$suffix$" (
  id, nid, pid, tid, start, "end", name_id, dst_agent_id, src_agent_id, size, queue_id, stream_id, event_id)
SELECT copy.id, nid, pid, tid, start, "end", word.id,
       iif(copy.kind GLOB '*ToHost', host.id, gpu), iif(copy.kind GLOB 'CopyHost*', host.id, gpu),
       coalesce(details.size + 0, 0), queue, queue, 2 * copy.id + 1
FROM copy JOIN word ON word.string = copy.name
LEFT JOIN old.rocpd_copyapi details ON details.api_ptr_id = call_id,
     me, (SELECT id FROM "rocpd_info_agent$suffix$" WHERE type = 'CPU') host
ORDER BY 1;

-- Fills, barriers and the like have no table in rocpd, so they get one.
CREATE TABLE "rocpd_other_operation$suffix$" (
    id INTEGER PRIMARY KEY, guid TEXT NOT NULL DEFAULT '$guid$', kind TEXT, name TEXT, gpu INTEGER, queue INTEGER,
    start BIGINT, "end" BIGINT);

INSERT INTO "rocpd_other_operation$suffix$" (id, kind, name, gpu, queue, start, "end")
SELECT o.id, kind.string, name.string, o.gpuId, o.queueId, o.start, o."end"
FROM me CROSS JOIN op_owner owner USING (pid)
CROSS JOIN old.rocpd_op o ON o.id = owner.id
LEFT JOIN old.rocpd_string kind ON kind.id = o.opType_id
LEFT JOIN old.rocpd_string name ON name.id = o.description_id
WHERE o.id NOT IN (SELECT id FROM temp.op);

DROP VIEW word;
DROP VIEW copy;
DROP TABLE temp.call;
DROP TABLE temp.op;
