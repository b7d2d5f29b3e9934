-- What `summary` and `diff` add up: one statement for each table that is scanned.
-- `class` lets one scan feed several summaries. $kernel_name$ is the name that the flags ask for.

CREATE VIEW kernels AS
SELECT kernel.guid, $kernel_class$ AS class, coalesce(nullif($kernel_name$, ''), symbol.display_name) AS name,
       kernel."end" - kernel.start AS duration
FROM rocpd_kernel_dispatch kernel
LEFT JOIN rocpd_info_kernel_symbol symbol ON symbol.guid = kernel.guid AND symbol.id = kernel.kernel_id
LEFT JOIN rocpd_string region ON region.guid = kernel.guid AND region.id = kernel.region_name_id;

CREATE VIEW memory_copies AS SELECT guid, '' AS class, name, duration FROM memory_copies;

CREATE VIEW hip_events AS -- if rocpd_hip_event
SELECT guid, '' AS class, name, duration FROM hip_events;

CREATE VIEW graph_launches AS -- if rocpd_graph_launch
SELECT guid, '' AS class, name, duration FROM graph_launches;

CREATE VIEW memory_allocations AS SELECT guid, level AS class, type AS name, duration FROM memory_allocations;

-- A marker goes by its message. Without one, the name of a ROCTx function says nothing, and the row is left out.
CREATE VIEW regions AS
SELECT guid, category AS class, duration,
       CASE WHEN $is_marker$
            THEN coalesce($marker_message$,
                          CASE WHEN name <> category AND name NOT LIKE 'roctx%' THEN name END)
            ELSE name END AS name
FROM regions_and_samples;

-- The condition spares a rocpd run, which has no such table, two more scans of its regions.
CREATE VIEW operators AS -- if rocpd_other_operation
SELECT guid, '' AS class, name, duration FROM $operator_calls$;

CREATE VIEW operators_by_shape AS -- if rocpd_other_operation
SELECT guid, '' AS class, name || ' ' || input_shapes AS name, duration
FROM $operator_calls$ WHERE input_shapes IS NOT NULL;
