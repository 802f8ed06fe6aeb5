-- name: DeleteTags :exec
DELETE FROM worldstore.tag WHERE family = @family AND world = @world;

-- name: DeleteCheckpoints :exec
DELETE FROM worldstore.checkpoint WHERE family = @family AND world = @world;

-- name: DeleteWorld :exec
DELETE FROM worldstore.world WHERE family = @family AND world = @world AND name IS NULL;

-- name: DeleteEmptyFamily :exec
DELETE FROM worldstore.family f
WHERE f.family = @family AND NOT EXISTS (SELECT FROM worldstore.world w WHERE w.family = @family);

-- name: UnsweptFamilies :many
-- Those with a dropped world that nothing reads, or that has commits after the last that a fork reads.
SELECT DISTINCT w.family FROM worldstore.world w
WHERE w.name IS NULL AND NOT EXISTS (
    SELECT FROM worldstore.span s
    WHERE s.family = w.family AND s.source = w.world
      AND NOT EXISTS (SELECT FROM worldstore.commit c WHERE c.family = s.family AND c.world = s.source AND c.tick > s.to_tick));

-- name: SweepableSources :many
-- A world that has its name and was never pruned reads everything that it wrote.
-- Those that nothing reads come last, since they mark the sweep as unfinished.
SELECT w.world FROM worldstore.world w
WHERE w.family = @family AND (w.name IS NULL OR w.pruned)
ORDER BY EXISTS (SELECT FROM worldstore.span s WHERE s.family = @family AND s.source = w.world) DESC, w.world;

-- name: SpansOfSource :many
SELECT from_tick, to_tick FROM worldstore.span WHERE family = @family AND source = @source ORDER BY from_tick;

-- name: DeleteCommits :exec
DELETE FROM worldstore.commit WHERE family = @family AND world = @world AND tick >= @from_tick AND tick <= @to_tick;

-- name: DeleteEvents :exec
DELETE FROM worldstore.event WHERE family = @family AND world = @world AND tick >= @from_tick AND tick <= @to_tick AND seq >= 0;

-- name: DeleteSegments :exec
DELETE FROM worldstore.segment WHERE family = @family AND world = @world AND to_tick >= @from_tick AND to_tick <= @to_tick;

-- name: DeleteEventPages :exec
DELETE FROM worldstore.event_page WHERE family = @family AND world = @world AND to_tick >= @from_tick AND to_tick <= @to_tick;

-- name: SealSegment :exec
UPDATE worldstore.segment SET sealed = true WHERE family = @family AND world = @world AND to_tick = @to_tick;

-- name: FirstLooseTick :one
-- Where the first event row or unsealed segment is, or -1.
SELECT coalesce(least(
    (SELECT min(e.tick) FROM worldstore.event e
     WHERE e.family = @family AND e.world = @world AND e.tick >= @from_tick AND e.tick <= @to_tick AND e.seq >= 0),
    (SELECT g.from_tick FROM worldstore.segment g
     WHERE g.family = @family AND g.world = @world AND g.to_tick >= @from_tick AND NOT g.sealed ORDER BY g.to_tick LIMIT 1)
), -1)::bigint;

-- name: OldestHold :many
SELECT 'tag'::text AS kind, t.name, t.tick FROM worldstore.tag t WHERE t.family = @family AND t.world = @world
UNION ALL
SELECT 'read model'::text, c.name, c.tick FROM worldstore.checkpoint c WHERE c.family = @family AND c.world = @world
ORDER BY 3, 2 LIMIT 1;

-- name: CountCommits :one
SELECT count(*) FROM worldstore.commit WHERE family = @family AND world = @world AND tick >= @from_tick AND tick <= @to_tick;

-- name: SetFirst :exec
UPDATE worldstore.world SET first_tick = sqlc.arg(first_tick)::bigint, pruned = true WHERE family = @family AND world = @world;

-- name: StoredTicks :many
SELECT c.tick FROM worldstore.commit c WHERE c.family = @family AND c.world = @world AND c.tick >= @from_tick AND c.tick <= @to_tick
UNION
SELECT e.tick FROM worldstore.event e WHERE e.family = @family AND e.world = @world AND e.tick >= @from_tick AND e.tick <= @to_tick AND e.seq >= 0
UNION
SELECT g.from_tick FROM worldstore.segment g
WHERE g.family = @family AND g.world = @world AND g.to_tick >= @from_tick AND g.to_tick <= @to_tick
ORDER BY 1 LIMIT 100;

-- name: EventCopies :many
-- The rows that have a copy for SQL, or might need one.
SELECT tick, data, data_sql FROM worldstore.event
WHERE family = @family AND world = @world AND tick >= @from_tick AND tick <= @to_tick AND seq >= 0
  AND (data_sql IS NOT NULL OR octet_length(data) > 15000 OR data ~ 'u0000|[eE][-+]?[0-9]{4}');

-- name: EventPageCopies :many
SELECT body, body_sql FROM worldstore.event_page WHERE family = @family AND world = @world AND to_tick = @to_tick;

-- name: SnapshotPageCopies :many
SELECT data_sql FROM worldstore.snapshot_page WHERE family = @family AND world = @world AND tick = @tick ORDER BY part, from_entity;
