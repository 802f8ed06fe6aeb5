-- In these queries "world" is a source: see the table of spans.

-- name: LastCommit :one
SELECT * FROM worldstore.commit
WHERE family = @family AND world = @world AND tick >= @from_tick AND tick <= @to_tick
ORDER BY tick DESC LIMIT 1;

-- name: ListCommits :many
SELECT * FROM worldstore.commit
WHERE family = @family AND world = @world AND tick >= @from_tick AND tick <= @to_tick
ORDER BY tick LIMIT @most;

-- name: ListCommitSizes :many
-- What it takes to bound a read in bytes before fetching anything large.
SELECT tick, size, version, total_size FROM worldstore.commit
WHERE family = @family AND world = @world AND tick >= @from_tick AND tick <= @to_tick
ORDER BY tick LIMIT @most;

-- name: CommitTimes :many
SELECT tick, time FROM worldstore.commit WHERE family = @family AND world = @world AND tick = ANY (@ticks::bigint[]);

-- name: FindTime :one
SELECT worldstore.find_time(@family::integer, @world::integer, @low::bigint, @high::bigint, @wanted::timestamptz)::bigint;

-- name: FilterEvents :many
SELECT tick, seq, version, entity, component, data, actor FROM worldstore.event
WHERE family = @family AND world = @world AND tick >= @from_tick AND tick <= @to_tick AND seq >= 0
  AND (sqlc.narg(components)::text[] IS NULL OR component = ANY (sqlc.narg(components)::text[]))
  AND (sqlc.narg(actor)::text IS NULL OR actor = sqlc.narg(actor)::text);

-- name: EntityEvents :many
SELECT e.tick, e.seq, e.version, e.entity, e.component, e.data, e.actor
FROM (
    SELECT a.tick, a.seq, a.version, a.entity, a.component, a.data, a.actor FROM worldstore.event a
    WHERE a.family = @family AND a.world = @world AND a.entity = ANY (sqlc.arg(entities)::text[])
      AND (a.tick >> 10) BETWEEN (sqlc.arg(from_tick)::bigint >> 10) AND (sqlc.arg(to_tick)::bigint >> 10)
    UNION ALL
    SELECT b.tick, b.seq, b.version, b.entity, b.component, b.data, b.actor FROM worldstore.event b
    WHERE b.family = @family AND b.world = @world AND b.entity IS NULL AND '' = ANY (sqlc.arg(entities)::text[])
      AND (b.tick >> 10) BETWEEN (sqlc.arg(from_tick)::bigint >> 10) AND (sqlc.arg(to_tick)::bigint >> 10)
) e
WHERE e.tick BETWEEN sqlc.arg(from_tick)::bigint AND sqlc.arg(to_tick)::bigint
  AND (sqlc.narg(components)::text[] IS NULL OR e.component = ANY (sqlc.narg(components)::text[]))
  AND (sqlc.narg(actor)::text IS NULL OR e.actor = sqlc.narg(actor)::text)
LIMIT @most;

-- name: ListSegments :many
-- Those that overlap a range. Segments never overlap each other, which bounds the scan.
SELECT g.* FROM worldstore.segment g
WHERE g.family = @family AND g.world = @world AND g.to_tick >= @from_tick AND g.from_tick <= @to_tick
  AND g.to_tick <= coalesce(
      (SELECT min(n.to_tick) FROM worldstore.segment n WHERE n.family = @family AND n.world = @world AND n.to_tick >= @to_tick), @to_tick)
ORDER BY g.to_tick LIMIT @most;

-- name: ListEventPages :many
SELECT to_tick, checksum, from_entity, until_entity, body FROM worldstore.event_page
WHERE family = @family AND world = @world AND to_tick >= @from_tick AND to_tick <= @to_tick
ORDER BY to_tick, from_entity;

-- name: FindEventPages :many
-- The pages that would hold some entities, in each of some segments.
SELECT p.to_tick, p.checksum, p.from_entity, p.until_entity, p.body
FROM (
    SELECT DISTINCT g.to_tick, k.from_entity
    FROM (SELECT unnest(@segments::bigint[]) AS to_tick) g
    CROSS JOIN (SELECT unnest(@entities::text[]) AS entity) e
    CROSS JOIN LATERAL (
        SELECT k.from_entity FROM worldstore.event_page k
        WHERE k.family = @family AND k.world = @world AND k.to_tick = g.to_tick AND k.from_entity <= e.entity
        ORDER BY k.from_entity DESC LIMIT 1
    ) k
) wanted
CROSS JOIN LATERAL (
    SELECT q.to_tick, q.checksum, q.from_entity, q.until_entity, q.body FROM worldstore.event_page q
    WHERE q.family = @family AND q.world = @world AND q.to_tick = wanted.to_tick AND q.from_entity = wanted.from_entity
    LIMIT 1
) p
ORDER BY p.to_tick, p.from_entity;

-- name: LastSnapshot :one
SELECT * FROM worldstore.snapshot
WHERE family = @family AND world = @world AND tick >= @from_tick AND tick <= @to_tick
ORDER BY tick DESC LIMIT 1;

-- name: ListSnapshots :many
SELECT * FROM worldstore.snapshot
WHERE family = @family AND world = @world AND tick >= @from_tick AND tick <= @to_tick
ORDER BY tick;

-- name: ListSnapshotPages :many
SELECT part, checksum, from_entity, until_entity, component, entities, data FROM worldstore.snapshot_page
WHERE family = @family AND world = @world AND tick = @tick AND part = ANY (@parts::integer[])
ORDER BY part, from_entity;

-- name: FindSnapshotPages :many
-- The pages that would hold some entities, for each of some components.
SELECT p.part, p.checksum, p.from_entity, p.until_entity, p.component, p.entities, p.data
FROM (
    SELECT DISTINCT c.part, k.from_entity
    FROM (SELECT unnest(@parts::integer[]) AS part) c
    CROSS JOIN (SELECT unnest(@entities::text[]) AS entity) e
    CROSS JOIN LATERAL (
        SELECT k.from_entity FROM worldstore.snapshot_page k
        WHERE k.family = @family AND k.world = @world AND k.tick = @tick AND k.part = c.part AND k.from_entity <= e.entity
        ORDER BY k.from_entity DESC LIMIT 1
    ) k
) wanted
CROSS JOIN LATERAL (
    SELECT q.part, q.checksum, q.from_entity, q.until_entity, q.component, q.entities, q.data FROM worldstore.snapshot_page q
    WHERE q.family = @family AND q.world = @world AND q.tick = @tick AND q.part = wanted.part AND q.from_entity = wanted.from_entity
    LIMIT 1
) p
ORDER BY p.part, p.from_entity;

-- name: CountSnapshots :one
SELECT count(*) FROM worldstore.snapshot WHERE family = @family AND world = @world AND tick >= @from_tick AND tick <= @to_tick;

-- name: PageBytes :one
-- Compressed sizes, which PostgreSQL knows without fetching the pages.
SELECT (
    (SELECT coalesce(sum(pg_column_size(p.body) + coalesce(pg_column_size(p.body_sql), 0)), 0) FROM worldstore.event_page p
     WHERE p.family = @family AND p.world = @world AND p.to_tick >= @from_tick AND p.to_tick <= @to_tick)
  + (SELECT coalesce(sum(pg_column_size(n.entities) + pg_column_size(n.data) + coalesce(pg_column_size(n.data_sql), 0)), 0)
     FROM worldstore.snapshot_page n
     WHERE n.family = @family AND n.world = @world AND n.tick >= @from_tick AND n.tick <= @to_tick)
)::bigint;

-- name: RowSizes :one
-- The commits of a range, and the events and sizes of those that no segment holds.
SELECT count(*) AS commits, coalesce(sum(c.events) FILTER (WHERE NOT c.packed), 0)::bigint AS events,
       coalesce(sum(c.size) FILTER (WHERE NOT c.packed), 0)::bigint AS size
FROM (
    SELECT k.events, k.size, coalesce((
        SELECT g.from_tick <= k.tick FROM worldstore.segment g
        WHERE g.family = @family AND g.world = @world AND g.to_tick >= k.tick ORDER BY g.to_tick LIMIT 1), false) AS packed
    FROM worldstore.commit k
    WHERE k.family = @family AND k.world = @world AND k.tick >= @from_tick AND k.tick <= @to_tick
    OFFSET 0
) c;
