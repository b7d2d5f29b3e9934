-- GPU time per marker range: the kernels that the range's thread launched while it was open.
--
-- Joining ranges to kernels by time is quadratic. Here launches and range edges are sorted into one
-- list with a running total, and a range gets the difference between its two edges.
--
-- A kernel whose launch was not traced stands in the list at its own start, and may have been
-- launched at any time before. So a range in which one starts is unknown, and so are all ranges of
-- a thread that has only such kernels.
CREATE VIEW marker_gpu_time AS
WITH moments AS (
  SELECT k.guid, k.tid, coalesce(launch.called, k.start) AS moment, 0 AS edge, NULL AS marker,
         1 AS launches, launch.called IS NULL AS untraced, k."end" - k.start AS gpu_ns
  FROM $possible_kernels$ k
  LEFT JOIN $launches$ launch ON launch.guid = k.guid AND launch.stack_id = k.stack_id
  UNION ALL
  SELECT guid, tid, iif(edge < 0, start, "end"), edge, id, 0, 0, 0
  FROM markers, (SELECT -1 AS edge UNION ALL SELECT 1) WHERE duration > 0),
running AS (
  SELECT guid, marker, edge, sum(launches) OVER so_far AS launches,
         sum(untraced) OVER so_far AS untraced, sum(gpu_ns) OVER so_far AS gpu_ns,
         sum(launches) OVER thread AS all_launches, sum(untraced) OVER thread AS all_untraced
  FROM moments
  WINDOW so_far AS (PARTITION BY guid, tid ORDER BY moment, edge ROWS UNBOUNDED PRECEDING),
         thread AS (PARTITION BY guid, tid)),
totals AS (
  SELECT guid, marker AS id, sum(edge * launches) AS kernels, sum(edge * gpu_ns) AS gpu_ns,
         sum(edge * untraced) > 0 OR max(all_untraced > 0 AND all_untraced = all_launches) AS is_unknown
  FROM running WHERE edge <> 0 GROUP BY guid, marker)
SELECT id, guid, name, pid, tid, start, "end", duration,
       iif(is_unknown, NULL, kernels) AS kernels, iif(is_unknown, NULL, gpu_ns) AS gpu_ns
FROM markers JOIN totals USING (guid, id) WHERE duration > 0;
