-- Each call of a framework's operator, with the kernels that its thread launched while it was open.
-- Ids that tie kernels to operators are wrong in some traces, so only times and threads are used.
--
-- Launches and the edges of operators are sorted into one list for each thread. An operator's
-- totals are the difference of running totals between its edges. Each moment also belongs to the
-- innermost open operator, which is the last to have started at the same depth; that gives its own
-- share.
--
-- Moments are doubled, so that a launch can stand at the middle of its call. At one moment, ends
-- come first, then starts, launches, and the ends of operators without length.
CREATE VIEW operators AS
WITH moments AS (
  SELECT k.guid, k.tid, launch.called + launch.returned AS moment, 2 AS phase, 0 AS tie,
         0 AS edge, 0 AS id, 1 AS launches, k."end" - k.start AS gpu_ns
  FROM $possible_kernels$ k
  JOIN $launches$ launch ON launch.guid = k.guid AND launch.stack_id = k.stack_id
  UNION ALL
  SELECT guid, tid, 2 * iif(edge > 0, start, "end"),
         CASE WHEN edge > 0 THEN 1 WHEN duration > 0 THEN 0 ELSE 3 END, -edge * duration,
         edge, id, 0, 0
  FROM regions, (SELECT 1 AS edge UNION ALL SELECT -1) WHERE $is_operator$ AND duration >= 0),
running AS (
  SELECT guid, tid, id, edge, launches, gpu_ns, row_number() OVER in_order AS position,
         lead(moment) OVER in_order - moment AS until_next, sum(edge) OVER so_far AS depth,
         sum(launches) OVER so_far AS all_launches, sum(gpu_ns) OVER so_far AS all_gpu_ns
  FROM moments
  WINDOW in_order AS (PARTITION BY guid, tid ORDER BY moment, phase, tie, edge * id),
         so_far AS (PARTITION BY guid, tid ORDER BY moment, phase, tie, edge * id
                    ROWS UNBOUNDED PRECEDING)),
owned AS (
  SELECT *, max(iif(edge > 0, position, NULL))
              OVER (PARTITION BY guid, tid, depth ORDER BY position ROWS UNBOUNDED PRECEDING)
              AS owner
  FROM running),
own AS (
  SELECT guid, max(iif(edge > 0, id, NULL)) AS id, max(depth) - 1 AS depth,
         sum(until_next) / 2 AS self_ns, sum(launches) AS self_kernels, sum(gpu_ns) AS self_gpu_ns
  FROM owned WHERE owner IS NOT NULL GROUP BY guid, tid, owner),
whole AS (
  SELECT guid, id, -sum(edge * all_launches) AS kernels, -sum(edge * all_gpu_ns) AS gpu_ns
  FROM running WHERE edge <> 0 GROUP BY guid, id)
SELECT rank, hostname, name, input_shapes, input_types, tid, start, "end", duration, depth, self_ns,
       kernels, gpu_ns, self_kernels, self_gpu_ns, id, guid
FROM $operator_calls$ JOIN own USING (guid, id) JOIN whole USING (guid, id) JOIN ranks USING (guid)
ORDER BY rank, guid, start, depth, id;
