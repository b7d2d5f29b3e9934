-- How each GPU spent its time, from unions of intervals: kernels that overlap count once.
-- A GPU is an agent of one process.

-- Sweeps the kernels by start. `reach` is the latest end so far, so what a kernel adds to a union is its part
-- beyond that. The time with both kinds is then compute + communication - their union.
CREATE VIEW overlap AS
WITH work AS (
  SELECT guid, gpu, id, start, "end", $is_collective$ AS is_collective FROM $possible_kernels$),
swept AS (
  SELECT guid, gpu, start, "end", is_collective,
         max("end") OVER earlier AS reach,
         max(iif(is_collective, NULL, "end")) OVER earlier AS compute_reach,
         max(iif(is_collective, "end", NULL)) OVER earlier AS collective_reach
  FROM work
  WINDOW earlier AS (PARTITION BY guid, gpu ORDER BY start, id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)),
unions AS (
  SELECT guid, gpu, max("end") - min(start) AS span,
         sum(max(0, "end" - max(start, coalesce(reach, start)))) AS busy,
         sum(iif(is_collective, 0, max(0, "end" - max(start, coalesce(compute_reach, start))))) AS compute,
         sum(iif(is_collective, max(0, "end" - max(start, coalesce(collective_reach, start))), 0)) AS communication
  FROM swept GROUP BY guid, gpu)
SELECT rank, hostname, gpu, span AS span_ns,
       busy - communication AS compute_ns, busy - compute AS communication_ns,
       compute + communication - busy AS both_ns, span - busy AS neither_ns,
       100.0 * (compute + communication - busy) / communication AS overlap_percent, guid
FROM unions JOIN ranks USING (guid)
ORDER BY rank, guid, gpu;

-- A gap is launch-bound when the call that launched the next kernel had not returned as the gap
-- began: the GPU had nothing queued. The split is unknown unless that call was traced for most of
-- the idle time.
CREATE VIEW idle AS
WITH swept AS (
  SELECT guid, gpu, stack_id, start, "end",
         max("end") OVER (PARTITION BY guid, gpu ORDER BY start, id
                          ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS reach
  FROM $possible_kernels$),
gaps AS (
  SELECT swept.guid, gpu, start, "end", iif(start > reach, start - reach, 0) AS gap,
         launch.returned IS NOT NULL AS is_traced, coalesce(launch.returned > reach, 0) AS is_launch_bound
  FROM swept
  LEFT JOIN $launches$ launch ON launch.guid = swept.guid AND launch.stack_id = swept.stack_id),
totals AS (
  SELECT guid, gpu, max("end") - min(start) AS span_ns, sum(gap > 0) AS gaps, sum(gap) AS idle_ns,
         CASE WHEN max(is_traced) AND sum(gap * is_traced) >= sum(gap) / 2
              THEN sum(gap * is_launch_bound) END AS launch_bound_ns,
         max(gap) AS longest_gap_ns
  FROM gaps GROUP BY guid, gpu)
SELECT rank, hostname, gpu, span_ns, gaps, idle_ns, launch_bound_ns, idle_ns - launch_bound_ns AS other_ns,
       longest_gap_ns, 100.0 * idle_ns / span_ns AS idle_percent, guid
FROM totals JOIN ranks USING (guid)
ORDER BY rank, guid, gpu;
