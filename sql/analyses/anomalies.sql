-- What would mislead in each process. src/job/anomalies finds it.
CREATE VIEW anomalies AS
SELECT p.rank, p.hostname, kind, events, example, example_id, example_ns, effect, p.guid
FROM rankfold_anomalies found JOIN rankfold_partitions p ON p.process = found.process
ORDER BY p.rank, p.guid, kind;
