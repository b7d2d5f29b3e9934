-- What each GPU's time went to. Where several things overlap, compute wins over communication, and
-- that over copies, so the four parts add up to the span.
--
-- Work has a class: 0 for compute, 1 for communication, 2 for copies. One sweep by start gives the
-- union of class 0, of the classes up to 1, and of all. Each part is the difference of two unions.
CREATE VIEW gpu_timeline AS
WITH others AS (
  SELECT guid, iif(src_agent_type = 'GPU', src_agent_abs_index, dst_agent_abs_index) AS gpu,
         start, "end", 2 AS class
  FROM memory_copies WHERE src_agent_type = 'GPU' OR dst_agent_type = 'GPU'
  UNION ALL SELECT guid, gpu, start, "end", 0 FROM rocpd_other_operation -- if rocpd_other_operation
  WHERE kind IN ('gpu_memset', 'graph_launch', 'FillBuffer') -- if rocpd_other_operation
),
work AS (
  SELECT guid, gpu, start, "end",
         CASE WHEN $is_collective$ THEN 1
              WHEN name GLOB '__amd_rocclr_copyBuffer*' THEN 2 ELSE 0 END AS class
  FROM $possible_kernels$
  UNION ALL
  SELECT others.guid, gpu, start, "end", class
  FROM others JOIN rankfold_possible_times possible ON possible.guid = others.guid
  WHERE start >= earliest AND "end" <= latest AND start <> 0 AND "end" >= start),
swept AS (
  SELECT guid, gpu, start, "end", class,
         max(iif(class = 0, "end", NULL)) OVER earlier AS compute_reach,
         max(iif(class <= 1, "end", NULL)) OVER earlier AS kernel_reach,
         max("end") OVER earlier AS reach
  FROM work
  WINDOW earlier AS (PARTITION BY guid, gpu ORDER BY start, "end", class
                     ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)),
unions AS (
  SELECT guid, gpu, max("end") - min(start) AS span,
         sum(iif(class = 0, max(0, "end" - max(start, coalesce(compute_reach, start))), 0))
           AS compute,
         sum(iif(class <= 1, max(0, "end" - max(start, coalesce(kernel_reach, start))), 0))
           AS with_communication,
         sum(max(0, "end" - max(start, coalesce(reach, start)))) AS busy
  FROM swept GROUP BY guid, gpu)
SELECT rank, hostname, gpu, span AS span_ns, compute AS compute_ns,
       with_communication - compute AS exposed_communication_ns,
       busy - with_communication AS exposed_copy_ns, span - busy AS idle_ns, guid
FROM unions JOIN ranks USING (guid)
ORDER BY rank, guid, gpu;
