-- Finds the processes of an .rpd file, attached as `old`, and which calls and operations each has.

-- The process that sql/rpd.sql maps next.
CREATE TEMP TABLE me (nid, hostname, pid);

CREATE TEMP TABLE process AS SELECT DISTINCT pid FROM old.rocpd_api WHERE pid IS NOT NULL;
INSERT INTO process SELECT 0 WHERE NOT EXISTS (SELECT 1 FROM process);

CREATE TEMP TABLE call_owner (pid, id, PRIMARY KEY (pid, id)) WITHOUT ROWID;
INSERT INTO call_owner
SELECT coalesce(pid, (SELECT min(pid) FROM process)), id FROM old.rocpd_api;

-- Each operation with the call that launched it, if the file has that.
CREATE TEMP TABLE launch AS
SELECT op.id, op.gpuId AS gpu, call.id AS call_id, call.pid
FROM old.rocpd_op op
LEFT JOIN (SELECT op_id, min(api_id) AS api_id FROM old.rocpd_api_ops GROUP BY op_id) link
  ON link.op_id = op.id
LEFT JOIN old.rocpd_api call ON call.id = link.api_id;

-- An operation belongs to its call's process. One without a call belongs to the only process that
-- numbers its rows in the same block of 2^32 ids, or else to the only one that uses its GPU.
CREATE TEMP TABLE claim AS
SELECT launch.id, call_id, coalesce(launch.pid, by_block.pid, by_gpu.pid) AS pid
FROM launch
LEFT JOIN (SELECT id >> 32 AS block, min(pid) AS pid FROM call_owner
           GROUP BY 1 HAVING min(pid) = max(pid)) by_block ON by_block.block = launch.id >> 32
LEFT JOIN (SELECT gpu, min(pid) AS pid FROM launch
           GROUP BY 1 HAVING min(pid) = max(pid)) by_gpu ON by_gpu.gpu = launch.gpu;

CREATE TEMP TABLE op_owner (pid, id, call_id INTEGER, PRIMARY KEY (pid, id)) WITHOUT ROWID;
INSERT INTO op_owner SELECT coalesce(pid, (SELECT min(pid) FROM process)), id, call_id FROM claim;

-- Guids come from the digest, so it must stay as it is. It depends on the events alone, so a file
-- keeps its guids wherever it is moved.
CREATE TEMP VIEW survey AS
SELECT json_array(
         (SELECT json_array(count(*), min(pid), min(start), max("end"),
                            sum(("end" - start) % 1000003)) FROM old.rocpd_api),
         (SELECT json_array(count(*), min(gpuId), min(start), max("end"),
                            sum(("end" - start) % 1000003)) FROM old.rocpd_op)) AS digest,
       (SELECT count(*) FROM claim
        WHERE pid IS NULL AND (SELECT count(*) FROM process) > 1) AS unclaimed;
