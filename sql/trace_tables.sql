-- What a PyTorch trace or an Nsight Systems export has beyond the tables of sql/tables.sql.

-- `kind` is gpu_memset, graph_launch, cuda_sync or gpu_user_annotation. Only the first two are
-- work.
CREATE TABLE "rocpd_other_operation$suffix$" (
    id INTEGER PRIMARY KEY, guid TEXT NOT NULL DEFAULT '$guid$', kind TEXT, name TEXT,
    gpu INTEGER, queue INTEGER, start BIGINT, "end" BIGINT,
    event_id INTEGER REFERENCES "rocpd_event$suffix$" (id));
