-- The model of the job. src/query/job_tables.rs fills the tables that these views read.

CREATE VIEW steps AS
SELECT p.rank, p.hostname, gpu, step, start, "end", "end" - start AS duration_ns, compute_ns,
       exposed_communication_ns, exposed_copy_ns, idle_ns, p.guid
FROM rankfold_steps s JOIN rankfold_partitions p ON p.process = s.process
ORDER BY p.process, gpu, start;

CREATE VIEW communicators AS
SELECT communicator, size, ranks, source, axes, transfers FROM rankfold_communicators;

CREATE VIEW transfers AS
SELECT p.rank, p.hostname, gpu, stack_id, transfer_id, communicator, operation, peer, bytes, start,
       "end", members, complete, wait_ns, transfer_ns, bus_gb_per_s, p.guid
FROM rankfold_transfers t JOIN rankfold_partitions p ON p.process = t.process;

-- A send with its receive counts once, as do the members of a collective. Bandwidth is that of all
-- the bytes over all the time, so a slow transfer weighs more.
CREATE VIEW transfer_summary AS
WITH whole AS (
  SELECT communicator, max(bytes) AS bytes, sum(wait_ns) AS wait_ns,
         max(iif(operation IN ('send', 'recv'), 'send_recv', operation)) AS operation,
         max(transfer_ns) AS transfer_ns, max(bus_gb_per_s) AS bus_gb_per_s
  FROM rankfold_transfers WHERE transfer_id IS NOT NULL GROUP BY transfer_id, communicator)
SELECT communicator, operation, bytes, count(*) AS transfers, sum(bytes) AS total_bytes,
       sum(wait_ns) AS wait_ns, sum(transfer_ns) AS transfer_ns,
       sum(bus_gb_per_s * transfer_ns) / sum(transfer_ns) AS bus_gb_per_s
FROM whole GROUP BY communicator, operation, bytes
ORDER BY transfer_ns DESC, communicator, operation, bytes;

CREATE VIEW clock_quality AS
SELECT hostname, method, anchors, residual_ns, uncertainty_ns, hops, via
FROM rankfold_clock_quality;

CREATE VIEW critical_path AS
SELECT step, p.rank, p.hostname, start, "end", "end" - start AS duration_ns, kind, name, p.guid
FROM rankfold_critical_path c JOIN rankfold_partitions p ON p.process = c.process
ORDER BY c.position;
