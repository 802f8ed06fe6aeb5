-- In these queries "world" is a source: see the table of spans.

-- name: FilterEvents :many
SELECT tick, seq, version, entity, component, data, actor FROM worldstore.event
WHERE family = @family AND world = @world AND tick >= @from_tick AND tick <= @to_tick AND seq >= 0
  AND (sqlc.narg(components)::text[] IS NULL OR component = ANY (sqlc.narg(components)::text[]))
  AND (sqlc.narg(actors)::text[] IS NULL OR actor = ANY (sqlc.narg(actors)::text[]))
  AND (sqlc.narg(lows)::text[] IS NULL OR (sqlc.narg(highs)::text[])[width_bucket(coalesce(entity, ''), sqlc.narg(lows)::text[])] >= coalesce(entity, ''));

-- name: EntitiesWithRows :many
-- The first ids of a range that have a row at any tick. It skips through the index, so a long history costs no more.
WITH RECURSIVE walk AS (
    (SELECT a.entity FROM worldstore.event a
     WHERE a.family = @family AND a.world = @world AND a.entity >= sqlc.arg(low)::text AND a.entity <= sqlc.arg(high)::text ORDER BY a.entity LIMIT 1)
    UNION ALL
    SELECT later.entity FROM walk CROSS JOIN LATERAL (
        SELECT b.entity FROM worldstore.event b
        WHERE b.family = @family AND b.world = @world AND b.entity > walk.entity AND b.entity <= sqlc.arg(high)::text ORDER BY b.entity LIMIT 1
    ) later
)
SELECT walk.entity::text FROM walk LIMIT @most;

-- name: EntityEvents :many
-- In no order. It stops at a number of rows, or with the row whose value takes it past a number of bytes.
SELECT f.tick, f.seq, f.version, f.entity, f.component, f.data, f.actor
FROM (
    SELECT e.tick, e.seq, e.version, e.entity, e.component, e.data, e.actor,
           sum(coalesce(octet_length(e.data), 0)) OVER (ROWS UNBOUNDED PRECEDING) - coalesce(octet_length(e.data), 0) AS bytes_before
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
      AND (sqlc.narg(actors)::text[] IS NULL OR e.actor = ANY (sqlc.narg(actors)::text[]))
    LIMIT @most
) f
WHERE f.bytes_before <= sqlc.arg(most_bytes)::bigint;

-- name: ListSegments :many
-- Those that overlap a range. Segments never overlap each other, which bounds the scan.
SELECT g.* FROM worldstore.segment g
WHERE g.family = @family AND g.world = @world AND g.to_tick >= @from_tick AND g.from_tick <= @to_tick
  AND g.to_tick <= coalesce(
      (SELECT n.to_tick FROM worldstore.segment n WHERE n.family = @family AND n.world = @world AND n.to_tick >= @to_tick ORDER BY n.to_tick LIMIT 1), @to_tick)
ORDER BY g.to_tick LIMIT @most;

-- name: ListEventPages :many
SELECT to_tick, checksum, from_entity, until_entity, body FROM worldstore.event_page
WHERE family = @family AND world = @world AND to_tick >= @from_tick AND to_tick <= @to_tick
ORDER BY to_tick, from_entity;

-- name: FindEventPages :many
-- The pages that would hold some entities, in each of some segments. It stops after
-- the segment that takes it past a number of bytes, which is known without fetching a page.
SELECT f.to_tick, f.checksum, f.from_entity, f.until_entity, f.body
FROM (
    SELECT p.*, sum(octet_length(p.body)) OVER (ORDER BY p.to_tick) - sum(octet_length(p.body)) OVER (PARTITION BY p.to_tick) AS bytes_before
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
) f
WHERE f.bytes_before <= sqlc.arg(most_bytes)::bigint
ORDER BY f.to_tick, f.from_entity;

-- name: SurveyColumnPages :many
-- How many pages each segment has, and the size of those that may hold some sorted ranges of ids and components.
SELECT p.to_tick, count(*) AS pages, coalesce(sum(p.size) FILTER (
    WHERE (sqlc.narg(lows)::text[] IS NULL OR (sqlc.narg(highs)::text[])[width_bucket(p.last_entity, sqlc.narg(lows)::text[])] >= p.first_entity)
      AND (sqlc.narg(components)::text[] IS NULL OR string_to_array(p.components, E'\x1f') && sqlc.narg(components)::text[])
), 0)::bigint AS size
FROM worldstore.column_page p
WHERE p.family = @family AND p.world = @world AND p.to_tick >= @from_tick AND p.to_tick <= @to_tick
GROUP BY p.to_tick ORDER BY p.to_tick;

-- name: ListColumnPages :many
-- Those that may hold events of some sorted ranges of ids and components, by some actors.
SELECT p.to_tick, p.from_tick, p.checksum, p.size, p.version, p.page, p.runs, p.slots,
       p.first_entity, p.last_entity, p.components, p.actors, p.entities, p.shapes, p.bits
FROM worldstore.column_page p
WHERE p.family = @family AND p.world = @world AND p.to_tick >= @from_tick AND p.to_tick <= @to_tick
  AND (sqlc.narg(lows)::text[] IS NULL OR (sqlc.narg(highs)::text[])[width_bucket(p.last_entity, sqlc.narg(lows)::text[])] >= p.first_entity)
  AND (sqlc.narg(components)::text[] IS NULL OR string_to_array(p.components, E'\x1f') && sqlc.narg(components)::text[])
  AND (sqlc.narg(actors)::text[] IS NULL OR string_to_array(p.actors, E'\x1f') && sqlc.narg(actors)::text[])
ORDER BY p.to_tick, p.page;

-- name: FirstLooseTick :one
-- Where the first event row, unsealed segment or, if they are to be converted, segment of format 1 is, or -1.
-- Here and elsewhere LIMIT 1 stands for min(), which reads the whole range if the planner has no statistics yet.
SELECT coalesce(least(
    (SELECT o.from_tick FROM worldstore.segment o
     WHERE sqlc.arg(converting)::boolean AND o.family = @family AND o.world = @world AND o.to_tick = (
         SELECT p.to_tick FROM worldstore.event_page p WHERE p.family = @family AND p.world = @world AND p.to_tick >= @from_tick ORDER BY p.to_tick LIMIT 1)),
    (SELECT e.tick FROM worldstore.event e
     WHERE e.family = @family AND e.world = @world AND e.tick >= @from_tick AND e.tick <= @to_tick AND e.seq >= 0 ORDER BY e.tick LIMIT 1),
    (SELECT g.from_tick FROM worldstore.segment g
     WHERE g.family = @family AND g.world = @world AND g.to_tick >= @from_tick AND NOT g.sealed ORDER BY g.to_tick LIMIT 1)
), -1)::bigint;

-- name: SealSegment :exec
UPDATE worldstore.segment SET sealed = true WHERE family = @family AND world = @world AND to_tick = @to_tick;

-- name: DeleteEvents :exec
-- The rows up to to_tick, and the segments that end by reach.
WITH segments AS (
    DELETE FROM worldstore.segment g WHERE g.family = @family AND g.world = @world AND g.to_tick >= @from_tick AND g.to_tick <= @reach
), column_pages AS (
    DELETE FROM worldstore.column_page c WHERE c.family = @family AND c.world = @world AND c.to_tick >= @from_tick AND c.to_tick <= @reach
), pages AS (
    DELETE FROM worldstore.event_page p WHERE p.family = @family AND p.world = @world AND p.to_tick >= @from_tick AND p.to_tick <= @reach
)
DELETE FROM worldstore.event e WHERE e.family = @family AND e.world = @world AND e.tick >= @from_tick AND e.tick <= @to_tick AND e.seq >= 0;
