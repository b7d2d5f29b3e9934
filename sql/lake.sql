-- A lake's tables of events. Each also gets the partition column `run`. `processes` must stay the
-- first: src/lake/ledger.rs finds unfinished runs by it.

CREATE VIEW processes AS
SELECT ranks.rank, ranks.hostname, ranks.guid, ranks.pid, ranks.source, ranks.rank_source,
       process.ppid, process.start, process."end", process.command, process.environment,
       ranks.clock_method, ranks.clock_offset_ns, ranks.clock_drift_ppm, ranks.window_start, ranks.window_end
FROM rankfold_partitions ranks LEFT JOIN rocpd_info_process process ON process.guid = ranks.guid;

CREATE VIEW agents AS
SELECT ranks.rank, ranks.hostname, agent.* FROM rocpd_info_agent agent JOIN ranks ON ranks.guid = agent.guid;

CREATE VIEW kernels AS
SELECT ranks.rank, ranks.hostname, event.* FROM kernels event
LEFT JOIN $grouped_ranks$ ranks ON ranks.guid = event.guid;

CREATE VIEW regions AS
SELECT ranks.rank, ranks.hostname, event.* FROM regions event
LEFT JOIN $grouped_ranks$ ranks ON ranks.guid = event.guid;

CREATE VIEW markers AS
SELECT ranks.rank, ranks.hostname, event.* FROM markers event
LEFT JOIN $grouped_ranks$ ranks ON ranks.guid = event.guid;

CREATE VIEW memory_copies AS
SELECT ranks.rank, ranks.hostname, event.* FROM memory_copies event
LEFT JOIN $grouped_ranks$ ranks ON ranks.guid = event.guid;

CREATE VIEW memory_allocations AS
SELECT ranks.rank, ranks.hostname, event.* FROM memory_allocations event
LEFT JOIN $grouped_ranks$ ranks ON ranks.guid = event.guid;

CREATE VIEW counters AS
SELECT ranks.rank, ranks.hostname, event.* FROM counters_collection event
LEFT JOIN $grouped_ranks$ ranks ON ranks.guid = event.guid;

CREATE VIEW readings AS
SELECT ranks.rank, ranks.hostname, event.* FROM $readings$ event
LEFT JOIN $grouped_ranks$ ranks ON ranks.guid = event.guid;
