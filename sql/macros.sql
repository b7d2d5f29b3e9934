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
