-- Peak memory and copy bandwidth of each GPU.

-- A free carries neither its size nor, in early files, its agent, so it takes both from the allocation before it
-- at the same address. Reserved address space (level VIRTUAL) holds no memory. A copy counts for the GPU that
-- receives it, or else for the one that sends it. Bytes per nanosecond are GB/s.
CREATE VIEW memory AS
WITH paired AS (
  SELECT guid, id, start, type, size, agent_abs_index AS gpu, agent_type,
         lag(type) OVER address AS earlier_type, lag(size) OVER address AS earlier_size,
         lag(agent_abs_index) OVER address AS earlier_gpu, lag(agent_type) OVER address AS earlier_agent_type
  FROM memory_allocations WHERE level IS NOT 'VIRTUAL' AND type IN ('ALLOC', 'REALLOC', 'FREE', 'RECLAIM')
  WINDOW address AS (PARTITION BY guid, level, address ORDER BY start, id)),
changes AS (
  SELECT guid, gpu, start, id, 1 AS is_allocation, size AS bytes
  FROM paired WHERE type IN ('ALLOC', 'REALLOC') AND agent_type = 'GPU'
  UNION ALL
  SELECT guid, earlier_gpu, start, id, 0, -earlier_size
  FROM paired WHERE type <> 'ALLOC' AND earlier_type IN ('ALLOC', 'REALLOC') AND earlier_agent_type = 'GPU'),
facts AS (
  SELECT guid, gpu, is_allocation, bytes * is_allocation AS allocated, NULL AS direction, NULL AS copied, NULL AS duration,
         sum(bytes) OVER (PARTITION BY guid, gpu ORDER BY start, id, is_allocation ROWS UNBOUNDED PRECEDING) AS held
  FROM changes
  UNION ALL
  SELECT guid, iif(dst_agent_type = 'GPU', dst_agent_abs_index, src_agent_abs_index), 0, 0,
         CASE WHEN src_agent_type IS NOT 'GPU' THEN 'in' WHEN dst_agent_type IS NOT 'GPU' THEN 'out' ELSE 'peer' END,
         size, duration, NULL
  FROM memory_copies WHERE dst_agent_type = 'GPU' OR src_agent_type = 'GPU'),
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
