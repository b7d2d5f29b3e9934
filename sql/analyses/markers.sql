-- GPU time per marker range: the kernels that the range's thread launched while it was open.
--
-- Joining ranges to kernels by time is quadratic. Here launches and range edges are sorted into one list with a
-- running total, and a range gets the difference between its two edges. A kernel whose launch was not traced
-- counts from its own start.
CREATE VIEW marker_gpu_time AS
WITH moments AS (
  SELECT k.guid, k.tid, coalesce(launch.called, k.start) AS moment, 0 AS edge, NULL AS marker, 1 AS launches, k.duration AS gpu_ns
  FROM kernels k
  LEFT JOIN (SELECT guid, stack_id, min(start) AS called FROM regions WHERE stack_id <> 0 GROUP BY guid, stack_id) launch
    ON launch.guid = k.guid AND launch.stack_id = k.stack_id
  UNION ALL
  SELECT guid, tid, iif(edge < 0, start, "end"), edge, id, 0, 0
  FROM markers, (SELECT -1 AS edge UNION ALL SELECT 1) WHERE duration > 0),
running AS (
  SELECT guid, marker, edge, sum(launches) OVER so_far AS launches, sum(gpu_ns) OVER so_far AS gpu_ns
  FROM moments WINDOW so_far AS (PARTITION BY guid, tid ORDER BY moment, edge ROWS UNBOUNDED PRECEDING)),
totals AS (
  SELECT guid, marker AS id, sum(edge * launches) AS kernels, sum(edge * gpu_ns) AS gpu_ns
  FROM running WHERE edge <> 0 GROUP BY guid, marker)
SELECT id, guid, name, pid, tid, start, "end", duration, kernels, gpu_ns
FROM markers JOIN totals USING (guid, id) WHERE duration > 0;
