-- The stretches in which a GPU runs any kernel that is no collective. They do not overlap, so they can be summed.
CREATE VIEW compute_stretches AS
SELECT guid, gpu, max(start, coalesce(reach, start)) AS start, "end"
FROM (SELECT guid, agent_abs_index AS gpu, start, "end",
             max("end") OVER (PARTITION BY guid, agent_abs_index ORDER BY start, id
                              ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS reach
      FROM kernels
      WHERE NOT coalesce(name REGEXP $collectives$, 0))
WHERE "end" > max(start, coalesce(reach, start));
