-- In these queries "world" is a source: see the table of spans.

-- name: Usage :one
-- The snapshots of a range, and the bytes that all of it takes on disk. Compressed sizes are known
-- without fetching the values. Each constant is the fixed part of a row together with its index entries.
SELECT (SELECT count(*) FROM worldstore.snapshot s WHERE s.family = @family AND s.world = @world AND s.tick >= @from_tick AND s.tick <= @to_tick) AS snapshots, (
    (SELECT coalesce(sum(100 + pg_column_size(s.components)), 0) FROM worldstore.snapshot s
     WHERE s.family = @family AND s.world = @world AND s.tick >= @from_tick AND s.tick <= @to_tick)
  + (SELECT coalesce(sum(120 + pg_column_size(n.entities) + pg_column_size(n.data) + coalesce(pg_column_size(n.data_sql), 0)), 0)
     FROM worldstore.snapshot_page n
     WHERE n.family = @family AND n.world = @world AND n.tick >= @from_tick AND n.tick <= @to_tick)
  + (SELECT coalesce(sum(120 + pg_column_size(h.entities) + pg_column_size(h.data) + coalesce(pg_column_size(h.data_sql), 0) + pg_column_size(h.bits)), 0)
     FROM worldstore.shared_page h WHERE h.family = @family AND h.page = ANY (ARRAY(
         SELECT DISTINCT u.shared FROM worldstore.snapshot_page u WHERE u.family = @family AND u.world = @world AND u.tick >= @from_tick AND u.tick <= @to_tick)))
  + (SELECT coalesce(sum(CASE WHEN g.sealed THEN 90 ELSE 120 END), 0) FROM worldstore.segment g
     WHERE g.family = @family AND g.world = @world AND g.to_tick >= @from_tick AND g.to_tick <= @to_tick)
  + (SELECT coalesce(sum(100 + pg_column_size(p.body) + coalesce(pg_column_size(p.body_sql), 0)), 0) FROM worldstore.event_page p
     WHERE p.family = @family AND p.world = @world AND p.to_tick >= @from_tick AND p.to_tick <= @to_tick)
  + (SELECT coalesce(sum(180 + pg_column_size(k.components) + pg_column_size(k.actors) + pg_column_size(k.entities)
                             + pg_column_size(k.shapes) + coalesce(pg_column_size(k.shapes_sql), 0) + pg_column_size(k.bits)), 0)
     FROM worldstore.column_page k WHERE k.family = @family AND k.world = @world AND k.to_tick >= @from_tick AND k.to_tick <= @to_tick)
  + (SELECT coalesce(sum(100 + pg_column_size(h.inputs) + pg_column_size(h.meta) + pg_column_size(h.bits)), 0) FROM worldstore.header_page h
     WHERE h.family = @family AND h.world = @world AND h.from_tick >= @from_tick AND h.from_tick <= @to_tick)
  + (SELECT coalesce(sum(180 + coalesce(pg_column_size(c.inputs), 0) + coalesce(pg_column_size(c.meta), 0) + CASE
         WHEN c.events = 0 OR (
             SELECT g.from_tick <= c.tick FROM worldstore.segment g
             WHERE g.family = @family AND g.world = @world AND g.to_tick >= c.tick ORDER BY g.to_tick LIMIT 1) THEN 0
         -- Rows this large may be compressed, so they are measured. The others follow from the commit's size.
         WHEN c.size > 256 * c.events::bigint + 1700 THEN (
             SELECT sum(110 + coalesce(pg_column_size(e.data), 0)) FROM worldstore.event e
             WHERE e.family = @family AND e.world = @world AND e.tick = c.tick AND e.seq >= 0)
         ELSE c.size - 128 - coalesce(octet_length(c.inputs), 0) - coalesce(octet_length(c.meta), 0) + 25 + 45 * c.events::bigint
     END), 0)
     FROM worldstore.commit c (family, world, tick, previous, time, max_time, epoch, checksum, digest, last_id, total_events, total_size, size)
     WHERE c.family = @family AND c.world = @world AND c.tick >= @from_tick AND c.tick <= @to_tick)
)::bigint AS bytes;

-- name: OccupiedSpans :many
-- Those of some spans in which anything is stored.
SELECT s.source::integer AS source, s.from_tick::bigint AS from_tick, s.to_tick::bigint AS to_tick
FROM (SELECT unnest(@sources::integer[]) AS source, unnest(@from_ticks::bigint[]) AS from_tick, unnest(@to_ticks::bigint[]) AS to_tick) s
CROSS JOIN LATERAL (
    SELECT 1 FROM worldstore.commit c WHERE c.family = @family AND c.world = s.source AND c.tick BETWEEN s.from_tick AND s.to_tick
    UNION ALL
    SELECT 1 FROM worldstore.header_page h WHERE h.family = @family AND h.world = s.source AND h.from_tick <= s.to_tick AND h.to_tick >= s.from_tick
    UNION ALL
    SELECT 1 FROM worldstore.event e WHERE e.family = @family AND e.world = s.source AND e.tick BETWEEN s.from_tick AND s.to_tick AND e.seq >= 0
    UNION ALL
    SELECT 1 FROM worldstore.segment g WHERE g.family = @family AND g.world = s.source AND g.to_tick BETWEEN s.from_tick AND s.to_tick
    UNION ALL
    SELECT 1 FROM worldstore.event_page p WHERE p.family = @family AND p.world = s.source AND p.to_tick BETWEEN s.from_tick AND s.to_tick
    UNION ALL
    SELECT 1 FROM worldstore.column_page k WHERE k.family = @family AND k.world = s.source AND k.to_tick BETWEEN s.from_tick AND s.to_tick
    UNION ALL
    SELECT 1 FROM worldstore.snapshot n WHERE n.family = @family AND n.world = s.source AND n.tick BETWEEN s.from_tick AND s.to_tick
    UNION ALL
    SELECT 1 FROM worldstore.snapshot_page m WHERE m.family = @family AND m.world = s.source AND m.tick BETWEEN s.from_tick AND s.to_tick
    LIMIT 1
) anything;

-- name: StoredTicks :many
SELECT c.tick FROM worldstore.commit c WHERE c.family = @family AND c.world = @world AND c.tick >= @from_tick AND c.tick <= @to_tick
UNION
SELECT h.to_tick FROM worldstore.header_page h WHERE h.family = @family AND h.world = @world AND h.to_tick >= @from_tick AND h.to_tick <= @to_tick
UNION
SELECT e.tick FROM worldstore.event e WHERE e.family = @family AND e.world = @world AND e.tick >= @from_tick AND e.tick <= @to_tick AND e.seq >= 0
UNION
SELECT g.from_tick FROM worldstore.segment g
WHERE g.family = @family AND g.world = @world AND g.to_tick >= @from_tick AND g.to_tick <= @to_tick
ORDER BY 1 LIMIT 100;

-- name: ValueCopies :many
-- The values of event rows and of headers that have a copy for SQL, or might need one.
SELECT v.tick, v.data, v.data_sql FROM (
    SELECT e.tick, e.data, e.data_sql FROM worldstore.event e
    WHERE e.family = @family AND e.world = @world AND e.tick >= @from_tick AND e.tick <= @to_tick AND e.seq >= 0
    UNION ALL
    SELECT c.tick, c.inputs, c.inputs_sql FROM worldstore.commit c
    WHERE c.family = @family AND c.world = @world AND c.tick >= @from_tick AND c.tick <= @to_tick
    UNION ALL
    SELECT m.tick, m.meta, m.meta_sql FROM worldstore.commit m
    WHERE m.family = @family AND m.world = @world AND m.tick >= @from_tick AND m.tick <= @to_tick
) v
WHERE v.data_sql IS NOT NULL OR octet_length(v.data) > 15000 OR v.data ~ 'u0000|[eE][-+]?[0-9]{4}';

-- name: EventPageCopies :many
SELECT body, body_sql FROM worldstore.event_page WHERE family = @family AND world = @world AND to_tick = @to_tick;

-- name: ColumnPageCopies :many
SELECT shapes, shapes_sql FROM worldstore.column_page WHERE family = @family AND world = @world AND to_tick = @to_tick;

-- name: SnapshotPageCopies :many
SELECT p.shared, coalesce(h.data, p.data)::text AS data, coalesce(h.data_sql, p.data_sql, '')::text AS data_sql,
       (coalesce(h.data_sql, p.data_sql) IS NOT NULL)::boolean AS has_copy, coalesce(octet_length(h.bits) > 0, false)::boolean AS packed
FROM worldstore.snapshot_page p
LEFT JOIN LATERAL (SELECT * FROM worldstore.shared_page g WHERE g.family = @family AND g.page = p.shared LIMIT 1) h ON true
WHERE p.family = @family AND p.world = @world AND p.tick = @tick;
