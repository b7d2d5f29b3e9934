-- Peak memory and copy bandwidth of each GPU. Bytes per nanosecond are GB/s.
--
-- A free carries neither its size nor, in early files, its agent. It takes both from the allocation
-- before it in the same place: at its address or, for scratch memory, on its queue and GPU. A new
-- allocation in that place ends the old one too, since some writers drop frees.
--
-- A copy counts for the GPU that receives it, or else for the one that sends it. rocprofiler-systems
-- gives both ends one agent, so the direction comes from the name. Where neither end is a GPU, the
-- copy's is the only one that its stream, or else its process, is seen to use.
CREATE VIEW memory AS
WITH operations AS (
  SELECT guid, id, start, type, level, size, agent_abs_index AS gpu, agent_type,
         iif(level = 'SCRATCH', coalesce(queue_id, 0), nullif(address, 0)) AS place,
         iif(level = 'SCRATCH', coalesce(agent_abs_index, lag(agent_abs_index) OVER of_queue), NULL) AS owner
  FROM memory_allocations WHERE type IN ('ALLOC', 'REALLOC', 'FREE', 'RECLAIM')
  WINDOW of_queue AS (PARTITION BY guid, level, queue_id ORDER BY start, id)),
paired AS (
  SELECT guid, id, start, type, size, gpu, agent_type, place,
         lag(type) OVER of_place AS earlier_type, lag(size) OVER of_place AS earlier_size,
         lag(gpu) OVER of_place AS earlier_gpu, lag(agent_type) OVER of_place AS earlier_agent_type
  FROM operations WINDOW of_place AS (PARTITION BY guid, level, place, owner ORDER BY start, id)),
changes AS (
  SELECT guid, gpu, start, id, 1 AS is_allocation, size AS bytes
  FROM paired WHERE type IN ('ALLOC', 'REALLOC') AND agent_type = 'GPU'
  UNION ALL
  SELECT guid, earlier_gpu, start, id, 0, -earlier_size
  FROM paired
  WHERE earlier_type IN ('ALLOC', 'REALLOC') AND earlier_agent_type = 'GPU'
    AND (type <> 'ALLOC' OR place IS NOT NULL)),
copies AS (
  SELECT guid, stream_id, size, duration,
         CASE WHEN dst_agent_type = 'GPU' THEN dst_agent_abs_index
              WHEN src_agent_type = 'GPU' THEN src_agent_abs_index END AS gpu,
         CASE WHEN name LIKE '%HOST_TO_DEVICE' THEN 'in'
              WHEN name LIKE '%DEVICE_TO_HOST' THEN 'out'
              WHEN name LIKE '%DEVICE_TO_DEVICE' THEN 'peer'
              WHEN dst_agent_type = 'GPU' THEN iif(src_agent_type = 'GPU', 'peer', 'in')
              WHEN src_agent_type = 'GPU' THEN 'out' END AS direction
  FROM memory_copies),
uses AS (
  SELECT DISTINCT guid, stream_id, agent_abs_index AS gpu FROM kernels
  UNION SELECT guid, stream_id, gpu FROM copies WHERE gpu IS NOT NULL),
placed_copies AS (
  SELECT copies.guid, coalesce(copies.gpu, stream.gpu, process.gpu) AS gpu, direction, size, duration
  FROM copies
  LEFT JOIN (SELECT guid, stream_id, min(gpu) AS gpu FROM uses
             GROUP BY guid, stream_id HAVING min(gpu) = max(gpu)) stream
    ON stream.guid = copies.guid AND stream.stream_id = copies.stream_id
  LEFT JOIN (SELECT guid, min(gpu) AS gpu FROM uses GROUP BY guid HAVING min(gpu) = max(gpu)) process
    ON process.guid = copies.guid
  WHERE direction IS NOT NULL),
facts AS (
  SELECT guid, gpu, is_allocation, bytes * is_allocation AS allocated,
         NULL AS direction, NULL AS copied, NULL AS duration,
         sum(bytes) OVER (PARTITION BY guid, gpu ORDER BY start, id, is_allocation ROWS UNBOUNDED PRECEDING) AS held
  FROM changes
  UNION ALL
  -- A size of 0 was not recorded, so that copy says nothing about a rate.
  SELECT guid, gpu, 0, 0, direction, size, iif(size > 0, duration, NULL), NULL FROM placed_copies),
totals AS (
  SELECT guid, gpu, max(held) AS peak_bytes, sum(is_allocation) AS allocations, sum(allocated) AS allocated_bytes,
         count(direction) AS copies, coalesce(sum(copied), 0) AS copy_bytes, total(copied) / sum(duration) AS copy_gb_per_s,
         total(copied) FILTER (WHERE direction = 'in') / sum(duration) FILTER (WHERE direction = 'in') AS to_gpu_gb_per_s,
         total(copied) FILTER (WHERE direction = 'out') / sum(duration) FILTER (WHERE direction = 'out') AS to_host_gb_per_s
  FROM facts GROUP BY guid, gpu)
SELECT rank, hostname, gpu, peak_bytes, allocations, allocated_bytes, copies, copy_bytes, copy_gb_per_s,
       to_gpu_gb_per_s, to_host_gb_per_s, guid
FROM totals JOIN ranks USING (guid)
ORDER BY rank, guid, gpu;
