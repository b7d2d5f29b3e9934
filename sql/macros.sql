-- Expressions that several statements share. Any file here may write one as $name$, and a macro may
-- use those above it. They end up in the views of merged databases, so SQLite 3.26 must know them.

-- Of a row of `regions` or `samples`. Rust has the same rule in src/partition/markers.rs.
CREATE MACRO is_marker AS
(category LIKE 'marker\_%' ESCAPE '\' OR category LIKE 'rocm\_marker\_%' ESCAPE '\');

-- The text that a marker's event holds, or NULL.
CREATE MACRO marker_message AS
CAST(CASE WHEN json_valid(extdata) THEN json_extract(extdata, '$.message') END AS TEXT);

CREATE MACRO marker_name AS
coalesce($marker_message$, name);

CREATE MACRO region_name AS
CASE WHEN $is_marker$ THEN $marker_name$ ELSE name END;

-- When the call that launched each piece of GPU work began and returned. Early rocprofiler-systems
-- repeats each kernel as a region, which is no call.
CREATE MACRO launches AS
(SELECT guid, stack_id, min(start) AS called, max("end") AS returned FROM regions
 WHERE stack_id <> 0 AND category IS NOT 'rocm_kernel_dispatch' GROUP BY guid, stack_id);

-- The values that rocprofiler-systems polls. A poll is one event, with a sample for each value on
-- the track of that value's name. Streamed counters (SPM) have samples too, but belong to kernels.
CREATE MACRO readings AS
(SELECT reading.id, reading.guid, counter.name, coalesce(own.timestamp, poll.timestamp) AS timestamp,
        reading.value, counter.units, agent.name AS agent_name, agent.type AS agent_type,
        agent.absolute_index AS agent_abs_index, agent.logical_index AS agent_log_index,
        agent.type_index AS agent_type_index, reading.pmc_id, reading.event_id
 FROM rocpd_pmc_event reading
 LEFT JOIN rocpd_info_pmc counter ON counter.guid = reading.guid AND counter.id = reading.pmc_id
 LEFT JOIN rocpd_info_agent agent ON agent.guid = reading.guid AND agent.id = counter.agent_id
 JOIN (SELECT guid, event_id, min(timestamp) AS timestamp FROM samples
       WHERE name IS NOT 'SPM' GROUP BY guid, event_id) poll
   ON poll.guid = reading.guid AND poll.event_id = reading.event_id
 LEFT JOIN (SELECT guid, event_id, name, min(timestamp) AS timestamp FROM samples
            WHERE name IS NOT 'SPM' GROUP BY guid, event_id, name) own
   ON own.guid = reading.guid AND own.event_id = reading.event_id AND own.name = counter.name);

-- The kernels that analyses measure: those whose times are possible. Only rankfold has the table.
CREATE MACRO possible_kernels AS
(SELECT k.guid, k.id, k.name, k.agent_abs_index AS gpu, k.tid, k.stack_id, k.start, k."end"
 FROM kernels k JOIN rankfold_possible_times possible ON possible.guid = k.guid
 WHERE k.start >= possible.earliest AND k."end" <= possible.latest
   AND k.start <> 0 AND k."end" <> 0 AND k."end" >= k.start);

-- Of a row of `regions`. Under NVTX or ROCTx, PyTorch writes an operator as a range, such as
-- `aten::mm, op_id = 7, sizes = [[2, 3], [3, 4]], input_op_ids = [(1,0), (2,0)]`.
CREATE MACRO is_operator AS
(category = 'OPERATOR' OR $is_marker$ AND $marker_name$ GLOB '*, op_id = *');

CREATE MACRO operator_calls AS
(SELECT call.guid, call.id, call.tid, call.start, call."end", call.duration,
        CASE WHEN text IS NULL THEN name ELSE substr(text, 1, instr(text, ', ') - 1) END AS name,
        CASE WHEN text IS NULL THEN inputs.shapes
             WHEN text GLOB '*, sizes = *]]*'
             THEN substr(text, instr(text, ', sizes = ') + 10,
                         instr(text, ']]') - instr(text, ', sizes = ') - 8) END AS input_shapes,
        inputs.types AS input_types
 FROM (SELECT guid, id, event_id, tid, start, "end", duration, name,
              CASE WHEN category <> 'OPERATOR' THEN $marker_name$ END AS text
       FROM regions WHERE $is_operator$) call
 LEFT JOIN (SELECT guid, event_id,
                   max(CASE WHEN name <> 'Input type' THEN value END) AS shapes,
                   max(CASE WHEN name = 'Input type' THEN value END) AS types
            FROM rocpd_arg WHERE name IN ('Input Dims', 'Input dims', 'Input type')
            GROUP BY guid, event_id) inputs
   ON inputs.guid = call.guid AND inputs.event_id = call.event_id);

-- Grouping tells the planner that a guid has one row. A LEFT JOIN with this then adds its columns
-- to a batch, and copies none of the batch's own.
CREATE MACRO grouped_ranks AS
(SELECT guid, min(rank) AS rank, min(hostname) AS hostname FROM ranks GROUP BY guid);
