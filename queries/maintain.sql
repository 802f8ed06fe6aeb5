-- name: LockFamilyStorage :exec
-- For work that changes how ticks are stored and not which are kept. It excludes
-- its like and LockFamily, but not ShareFamily, so it never holds up a snapshot.
SELECT family FROM worldstore.family WHERE family = @family FOR NO KEY UPDATE;

-- name: LimitIdle :exec
SELECT pg_catalog.set_config('idle_in_transaction_session_timeout', @idle::text, true);

-- name: Now :one
SELECT pg_catalog.now()::timestamptz;

-- name: AddSpans :exec
INSERT INTO worldstore.span (family, world, source, from_tick, to_tick)
SELECT @family::integer, @world::integer, unnest(@sources::integer[]), unnest(@from_ticks::bigint[]), unnest(@to_ticks::bigint[]);

-- name: DeleteBelongings :exec
WITH tags AS (DELETE FROM worldstore.tag t WHERE t.family = @family AND t.world = @world),
     shapes AS (DELETE FROM worldstore.shape h WHERE h.family = @family AND h.world = @world),
     checkpoints AS (DELETE FROM worldstore.checkpoint c WHERE c.family = @family AND c.world = @world)
DELETE FROM worldstore.span s WHERE s.family = @family AND s.world = @world;

-- name: DeleteCheckpoints :exec
DELETE FROM worldstore.checkpoint WHERE family = @family AND world = @world;

-- name: DeleteWorlds :exec
-- One stays while it is the link by which a fork finds the crossings of an earlier ancestor.
WITH thinnings AS (DELETE FROM worldstore.thinning t WHERE t.family = @family AND t.world = ANY (@worlds::integer[])),
     upkeep AS (DELETE FROM worldstore.maintenance m WHERE m.family = @family AND m.world = ANY (@worlds::integer[]))
DELETE FROM worldstore.world w WHERE w.family = @family AND w.world = ANY (@worlds::integer[]) AND w.name IS NULL
  AND NOT (w.parent IS NOT NULL AND EXISTS (SELECT FROM worldstore.world k WHERE k.family = @family AND k.parent = w.world)
           AND EXISTS (SELECT FROM worldstore.crossing c WHERE c.family = @family AND c.world < w.world));

-- name: DeleteEmptyFamily :exec
DELETE FROM worldstore.family f
WHERE f.family = @family AND NOT EXISTS (SELECT FROM worldstore.world w WHERE w.family = @family);

-- name: UnsweptFamilies :many
-- Those with a dropped world that nothing reads, or that has commits after the last that a fork reads.
SELECT DISTINCT w.family FROM worldstore.world w
WHERE w.name IS NULL AND NOT EXISTS (
    SELECT FROM worldstore.span s
    WHERE s.family = w.family AND s.source = w.world
      AND NOT EXISTS (SELECT FROM worldstore.commit c WHERE c.family = s.family AND c.world = s.source AND c.tick > s.to_tick)
      AND NOT EXISTS (SELECT FROM worldstore.header_page p WHERE p.family = s.family AND p.world = s.source AND p.to_tick > s.to_tick));

-- name: SweepableSources :many
-- Each with the ranges of it that some world reads, in order, or one NULL range if none does.
-- A world that has its name and was never pruned or thinned reads everything that it wrote.
SELECT DISTINCT w.world, s.from_tick, s.to_tick FROM worldstore.world w
LEFT JOIN worldstore.span s ON s.family = w.family AND s.source = w.world
WHERE w.family = @family AND (w.name IS NULL OR w.pruned OR EXISTS (SELECT FROM worldstore.thinning t WHERE t.family = @family))
ORDER BY 1, 2;

-- name: OldestHold :many
SELECT 'tag'::text AS kind, t.name, t.tick FROM worldstore.tag t WHERE t.family = @family AND t.world = @world
UNION ALL
SELECT 'read model'::text, c.name, c.tick FROM worldstore.checkpoint c WHERE c.family = @family AND c.world = @world
ORDER BY 3, 2 LIMIT 1;

-- name: SetFirst :exec
UPDATE worldstore.world SET first_tick = sqlc.arg(first_tick)::bigint, pruned = true WHERE family = @family AND world = @world;
