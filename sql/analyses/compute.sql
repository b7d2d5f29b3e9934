-- The stretches in which a GPU runs any kernel that is no collective. They do not overlap, so they
-- can be summed.
CREATE VIEW compute_stretches AS
SELECT guid, gpu, max(start, coalesce(reach, start)) AS start, "end"
FROM (SELECT guid, gpu, start, "end",
             max("end") OVER (PARTITION BY guid, gpu ORDER BY start, id
                              ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS reach
      FROM $possible_kernels$
      WHERE NOT $is_collective$)
WHERE "end" > max(start, coalesce(reach, start));
