-- Who holds the job up. A transfer ends everywhere at once, so the rank whose kernel is shortest
-- arrived last. That shortest time is the transfer, and the rest of every other kernel is waiting.

CREATE VIEW collective_waits AS
SELECT own.process, own.collective, own.start, own."end", whole.ranks, whole.transfer_ns,
       own."end" - own.start - whole.transfer_ns AS wait_ns,
       whole.total_ns - whole.ranks * whole.transfer_ns AS all_wait_ns
FROM rankfold_collectives own
JOIN (SELECT collective, count(*) AS ranks, min("end" - start) AS transfer_ns,
             sum("end" - start) AS total_ns
      FROM rankfold_collectives GROUP BY collective HAVING count(*) > 1) whole
  ON whole.collective = own.collective;

-- src/job/waits.rs follows waiting to its source, and src/job/peers says who is slow.
CREATE VIEW stragglers AS
WITH totals AS (
  SELECT process, sum(collectives) AS collectives, sum(judged) AS judged,
         sum(arrived_last) AS arrived_last, sum(wait_caused_ns) AS wait_caused_ns,
         sum(wait_ns) AS wait_ns, sum(transfer_ns) AS transfer_ns, max(slow) AS slow
  FROM rankfold_waits GROUP BY process)
SELECT p.rank, p.hostname, coalesce(collectives, 0) AS collectives, arrived_last,
       100.0 * arrived_last / judged AS last_percent, wait_caused_ns, wait_ns, transfer_ns,
       wait_ns * 1.0 / judged * collectives / transfer_ns AS wait_per_transfer, slow, p.guid
FROM rankfold_partitions p LEFT JOIN totals ON totals.process = p.process
ORDER BY slow DESC, wait_caused_ns DESC, p.rank;
