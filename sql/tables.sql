-- The tables of rocpd schema 3.0.0, as rankfold creates them for simulated runs and for .rpd
-- inputs. They also supply the columns that the views need when no input has them. $suffix$ and
-- $guid$ stand for the process; src/source/baseline.rs spells out $key$, $process$ and $json$.

CREATE TABLE "rocpd_metadata$suffix$" (id INTEGER PRIMARY KEY AUTOINCREMENT, tag TEXT NOT NULL, value TEXT NOT NULL);

CREATE TABLE "rocpd_string$suffix$" ($key$, string TEXT NOT NULL UNIQUE);

CREATE TABLE "rocpd_info_node$suffix$" ($key$,
  hash BIGINT NOT NULL UNIQUE, machine_id TEXT NOT NULL UNIQUE,
  system_name TEXT, hostname TEXT, "release" TEXT, version TEXT, hardware_name TEXT, domain_name TEXT);

CREATE TABLE "rocpd_info_process$suffix$" ($key$,
  nid INTEGER NOT NULL REFERENCES "rocpd_info_node$suffix$" (id), ppid INTEGER, pid INTEGER NOT NULL,
  init BIGINT, fini BIGINT, start BIGINT, "end" BIGINT, command TEXT, environment $json$, extdata $json$);

CREATE TABLE "rocpd_info_thread$suffix$" ($key$,
  nid INTEGER NOT NULL REFERENCES "rocpd_info_node$suffix$" (id), ppid INTEGER,
  pid INTEGER NOT NULL REFERENCES "rocpd_info_process$suffix$" (id),
  tid INTEGER NOT NULL, name TEXT, start BIGINT, "end" BIGINT, extdata $json$);

CREATE TABLE "rocpd_info_agent$suffix$" ($key$, $process$,
  type TEXT, absolute_index INTEGER, logical_index INTEGER, type_index INTEGER, uuid INTEGER,
  name TEXT, model_name TEXT, vendor_name TEXT, product_name TEXT, user_name TEXT, extdata $json$);

CREATE TABLE "rocpd_info_queue$suffix$" ($key$, $process$, name TEXT, extdata $json$);

CREATE TABLE "rocpd_info_stream$suffix$" ($key$, $process$, name TEXT, extdata $json$);

CREATE TABLE "rocpd_info_pmc$suffix$" ($key$, $process$,
  agent_id INTEGER REFERENCES "rocpd_info_agent$suffix$" (id), target_arch TEXT, event_code INT, instance_id INTEGER,
  name TEXT NOT NULL, symbol TEXT NOT NULL, description TEXT, long_description TEXT DEFAULT '', component TEXT,
  units TEXT DEFAULT '', value_type TEXT, block TEXT, expression TEXT, is_constant INTEGER, is_derived INTEGER,
  extdata $json$);

CREATE TABLE "rocpd_info_code_object$suffix$" ($key$, $process$,
  agent_id INTEGER REFERENCES "rocpd_info_agent$suffix$" (id),
  uri TEXT, load_base BIGINT, load_size BIGINT, load_delta BIGINT, storage_type TEXT, extdata $json$);

CREATE TABLE "rocpd_info_kernel_symbol$suffix$" ($key$, $process$,
  code_object_id INTEGER NOT NULL REFERENCES "rocpd_info_code_object$suffix$" (id),
  kernel_name TEXT, display_name TEXT, kernel_object INTEGER, kernarg_segment_size INTEGER,
  kernarg_segment_alignment INTEGER, group_segment_size INTEGER, private_segment_size INTEGER,
  sgpr_count INTEGER, arch_vgpr_count INTEGER, accum_vgpr_count INTEGER, extdata $json$);

CREATE TABLE "rocpd_track$suffix$" ($key$,
  nid INTEGER NOT NULL REFERENCES "rocpd_info_node$suffix$" (id), pid INTEGER REFERENCES "rocpd_info_process$suffix$" (id),
  tid INTEGER REFERENCES "rocpd_info_thread$suffix$" (id), name_id INTEGER REFERENCES "rocpd_string$suffix$" (id),
  extdata $json$);

CREATE TABLE "rocpd_event$suffix$" ($key$,
  category_id INTEGER REFERENCES "rocpd_string$suffix$" (id), stack_id INTEGER, parent_stack_id INTEGER,
  correlation_id INTEGER, call_stack $json$, line_info $json$, extdata $json$);

CREATE TABLE "rocpd_arg$suffix$" ($key$,
  event_id INTEGER NOT NULL REFERENCES "rocpd_event$suffix$" (id),
  position INTEGER NOT NULL, type TEXT NOT NULL, name TEXT NOT NULL, value TEXT, extdata $json$);

CREATE TABLE "rocpd_pmc_event$suffix$" ($key$,
  event_id INTEGER REFERENCES "rocpd_event$suffix$" (id), pmc_id INTEGER NOT NULL REFERENCES "rocpd_info_pmc$suffix$" (id),
  value REAL DEFAULT 0.0, extdata JSONB DEFAULT '{}');

CREATE TABLE "rocpd_region$suffix$" ($key$, $process$,
  tid INTEGER NOT NULL REFERENCES "rocpd_info_thread$suffix$" (id), start BIGINT NOT NULL, "end" BIGINT NOT NULL,
  name_id INTEGER NOT NULL REFERENCES "rocpd_string$suffix$" (id),
  event_id INTEGER REFERENCES "rocpd_event$suffix$" (id), extdata $json$);

CREATE TABLE "rocpd_sample$suffix$" ($key$,
  track_id INTEGER NOT NULL REFERENCES "rocpd_track$suffix$" (id), timestamp BIGINT NOT NULL,
  event_id INTEGER REFERENCES "rocpd_event$suffix$" (id), extdata $json$);

CREATE TABLE "rocpd_kernel_dispatch$suffix$" ($key$, $process$,
  tid INTEGER REFERENCES "rocpd_info_thread$suffix$" (id),
  agent_id INTEGER NOT NULL REFERENCES "rocpd_info_agent$suffix$" (id),
  kernel_id INTEGER NOT NULL REFERENCES "rocpd_info_kernel_symbol$suffix$" (id), dispatch_id INTEGER NOT NULL,
  queue_id INTEGER NOT NULL REFERENCES "rocpd_info_queue$suffix$" (id),
  stream_id INTEGER NOT NULL REFERENCES "rocpd_info_stream$suffix$" (id),
  start BIGINT NOT NULL, "end" BIGINT NOT NULL, private_segment_size INTEGER, group_segment_size INTEGER,
  workgroup_size_x INTEGER NOT NULL, workgroup_size_y INTEGER NOT NULL, workgroup_size_z INTEGER NOT NULL,
  grid_size_x INTEGER NOT NULL, grid_size_y INTEGER NOT NULL, grid_size_z INTEGER NOT NULL,
  region_name_id INTEGER REFERENCES "rocpd_string$suffix$" (id),
  event_id INTEGER REFERENCES "rocpd_event$suffix$" (id), extdata $json$);

CREATE TABLE "rocpd_memory_copy$suffix$" ($key$, $process$,
  tid INTEGER REFERENCES "rocpd_info_thread$suffix$" (id), start BIGINT NOT NULL, "end" BIGINT NOT NULL,
  name_id INTEGER NOT NULL REFERENCES "rocpd_string$suffix$" (id),
  dst_agent_id INTEGER REFERENCES "rocpd_info_agent$suffix$" (id), dst_address INTEGER,
  src_agent_id INTEGER REFERENCES "rocpd_info_agent$suffix$" (id), src_address INTEGER, size INTEGER NOT NULL,
  queue_id INTEGER REFERENCES "rocpd_info_queue$suffix$" (id), stream_id INTEGER REFERENCES "rocpd_info_stream$suffix$" (id),
  region_name_id INTEGER REFERENCES "rocpd_string$suffix$" (id),
  event_id INTEGER REFERENCES "rocpd_event$suffix$" (id), extdata $json$);

CREATE TABLE "rocpd_memory_allocate$suffix$" ($key$, $process$,
  tid INTEGER REFERENCES "rocpd_info_thread$suffix$" (id), agent_id INTEGER REFERENCES "rocpd_info_agent$suffix$" (id),
  type TEXT, level TEXT, start BIGINT NOT NULL, "end" BIGINT NOT NULL, address INTEGER, size INTEGER NOT NULL,
  queue_id INTEGER REFERENCES "rocpd_info_queue$suffix$" (id), stream_id INTEGER REFERENCES "rocpd_info_stream$suffix$" (id),
  event_id INTEGER REFERENCES "rocpd_event$suffix$" (id), extdata $json$);
