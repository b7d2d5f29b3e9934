-- Who holds the job up. A collective ends everywhere at once, so the rank whose kernel is shortest arrived last.
-- That shortest time is the transfer, and the rest of every other rank's kernel is waiting. No clock is compared.

CREATE VIEW collective_waits AS
SELECT own.process, own.collective, own.start, own."end", whole.ranks, whole.transfer_ns,
       own."end" - own.start - whole.transfer_ns AS wait_ns, whole.total_ns - whole.ranks * whole.transfer_ns AS all_wait_ns
FROM rankfold_collectives own
JOIN (SELECT collective, count(*) AS ranks, min("end" - start) AS transfer_ns, sum("end" - start) AS total_ns
      FROM rankfold_collectives GROUP BY collective HAVING count(*) > 1) whole ON whole.collective = own.collective;

-- A rank is slow when the typical rank waits longer than it does by over 3% of the time that the collectives
-- span, and by over a quarter of all that the typical rank waits. Someone is always last, so that alone says little.
-- The first collective shows only who started last, so its waits do not count.
CREATE VIEW stragglers AS
WITH steady AS (
  SELECT process, transfer_ns, all_wait_ns,
         iif(collective > min(collective) OVER (), wait_ns, NULL) AS wait_ns
  FROM collective_waits),
totals AS (
  SELECT process, count(*) AS collectives, count(wait_ns) AS judged,
         sum(wait_ns = 0 AND all_wait_ns > 0) AS arrived_last, sum((wait_ns = 0) * all_wait_ns) AS wait_caused_ns,
         sum(wait_ns) AS wait_ns, sum(transfer_ns) AS transfer_ns, sum(wait_ns) * 1.0 / count(wait_ns) AS mean_wait
  FROM steady GROUP BY process),
periods AS (
  SELECT median(gap) AS period
  FROM (SELECT "end" - lag("end") OVER (PARTITION BY process ORDER BY "end") AS gap FROM rankfold_collectives)),
typical AS (SELECT median(mean_wait) AS wait FROM totals)
SELECT p.rank, p.hostname, coalesce(collectives, 0) AS collectives, arrived_last,
       100.0 * arrived_last / judged AS last_percent, wait_caused_ns, wait_ns, transfer_ns,
       mean_wait * collectives / transfer_ns AS wait_per_transfer,
       typical.wait - mean_wait > 0.03 * period AND typical.wait - mean_wait > 0.25 * typical.wait AS slow,
       p.guid
FROM rankfold_partitions p LEFT JOIN totals ON totals.process = p.process, periods, typical
ORDER BY slow DESC, wait_caused_ns DESC, p.rank;
