-- Totals over the whole run. As in AMD's views, top_kernels and top count in microseconds, and an average is cut
-- to whole nanoseconds first.

CREATE VIEW top_kernels AS
SELECT name, calls AS total_calls, nanoseconds / 1000.0 AS total_duration, nanoseconds / calls / 1000.0 AS average,
       nanoseconds * 100.0 / sum(nanoseconds) OVER () AS percentage
FROM (SELECT name, count(*) AS calls, sum(duration) AS nanoseconds FROM kernels GROUP BY name)
ORDER BY nanoseconds DESC;

CREATE VIEW top AS
SELECT name, calls AS total_calls, nanoseconds / 1000.0 AS total_duration, nanoseconds / calls / 1000.0 AS average,
       nanoseconds * 100.0 / sum(nanoseconds) OVER () AS percentage
FROM (SELECT name, count(*) AS calls, sum(duration) AS nanoseconds
      FROM (SELECT name, duration FROM kernels
            UNION ALL SELECT name, duration FROM memory_copies
            UNION ALL SELECT name, duration FROM regions)
      GROUP BY name)
ORDER BY nanoseconds DESC;

-- WallTime spans all processes, so over several hosts it needs --align.
CREATE VIEW busy AS
SELECT agent_id, type, GpuTime, WallTime, GpuTime * 1.0 / WallTime AS Busy
FROM (SELECT guid, agent_id, GpuTime, max(latest) OVER () - min(earliest) OVER () AS WallTime
      FROM (SELECT guid, agent_id, sum("end" - start) AS GpuTime, min(start) AS earliest, max("end") AS latest
            FROM (SELECT guid, agent_id, start, "end" FROM rocpd_kernel_dispatch
                  UNION ALL SELECT guid, dst_agent_id, start, "end" FROM rocpd_memory_copy)
            GROUP BY guid, agent_id)) work
JOIN rocpd_info_agent agent ON agent.guid = work.guid AND agent.id = work.agent_id;
