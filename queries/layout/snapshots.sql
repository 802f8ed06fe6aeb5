-- In these queries "world" is a source: see the table of spans.

-- name: LastSnapshot :one
-- The newest in some spans.
SELECT n.* FROM (SELECT unnest(@sources::integer[]) AS source, unnest(@from_ticks::bigint[]) AS from_tick, unnest(@to_ticks::bigint[]) AS to_tick) s
CROSS JOIN LATERAL (
    SELECT * FROM worldstore.snapshot k
    WHERE k.family = @family AND k.world = s.source AND k.tick >= s.from_tick AND k.tick <= s.to_tick
    ORDER BY k.tick DESC LIMIT 1
) n
ORDER BY n.tick DESC LIMIT 1;

-- name: ListSnapshots :many
SELECT * FROM worldstore.snapshot
WHERE family = @family AND world = @world AND tick >= @from_tick AND tick <= @to_tick
ORDER BY tick;

-- name: ListSnapshotPages :many
SELECT p.part, p.checksum, p.from_entity, p.until_entity, p.component, p.entities, p.data, p.shared,
       coalesce(h.checksum, 0)::bigint AS shared_checksum, coalesce(h.entities, '')::text AS shared_entities,
       coalesce(h.data, '')::text AS shared_data, coalesce(h.slots, 0)::integer AS slots, coalesce(h.bits, B'')::varbit AS bits
FROM worldstore.snapshot_page p
LEFT JOIN LATERAL (SELECT * FROM worldstore.shared_page g WHERE g.family = @family AND g.page = p.shared LIMIT 1) h ON true
WHERE p.family = @family AND p.world = @world AND p.tick = @tick AND p.part = ANY (@parts::integer[])
ORDER BY p.part, p.from_entity;

-- name: FindSnapshotPages :many
-- The pages that would hold some ranges of ids, for each of some components.
SELECT p.part, p.checksum, p.from_entity, p.until_entity, p.component, p.entities, p.data, p.shared,
       coalesce(h.checksum, 0)::bigint AS shared_checksum, coalesce(h.entities, '')::text AS shared_entities,
       coalesce(h.data, '')::text AS shared_data, coalesce(h.slots, 0)::integer AS slots, coalesce(h.bits, B'')::varbit AS bits
FROM (
    SELECT DISTINCT c.part, k.from_entity
    FROM (SELECT unnest(@parts::integer[]) AS part) c
    CROSS JOIN (SELECT unnest(@lows::text[]) AS low, unnest(@highs::text[]) AS high) e
    CROSS JOIN LATERAL (
        SELECT k.from_entity FROM worldstore.snapshot_page k
        WHERE k.family = @family AND k.world = @world AND k.tick = @tick AND k.part = c.part AND k.from_entity <= e.high
          AND k.from_entity >= (
              SELECT b.from_entity FROM worldstore.snapshot_page b
              WHERE b.family = @family AND b.world = @world AND b.tick = @tick AND b.part = c.part AND b.from_entity <= e.low
              ORDER BY b.from_entity DESC LIMIT 1)
        OFFSET 0
    ) k
) wanted
CROSS JOIN LATERAL (
    SELECT q.part, q.checksum, q.from_entity, q.until_entity, q.component, q.entities, q.data, q.shared FROM worldstore.snapshot_page q
    WHERE q.family = @family AND q.world = @world AND q.tick = @tick AND q.part = wanted.part AND q.from_entity = wanted.from_entity
    LIMIT 1
) p
LEFT JOIN LATERAL (SELECT * FROM worldstore.shared_page g WHERE g.family = @family AND g.page = p.shared LIMIT 1) h ON true
ORDER BY p.part, p.from_entity;

-- name: AddSnapshot :execrows
INSERT INTO worldstore.snapshot (family, world, tick, checksum, total_size, size, entities, pages, components)
VALUES (@family, @world, @tick, @checksum, @total_size, @size, @entities, @pages, @components)
ON CONFLICT DO NOTHING;

-- name: DeleteSnapshots :many
-- One statement, so that a snapshot that is being published beside it keeps all of its pages.
WITH headers AS (
    DELETE FROM worldstore.snapshot n WHERE n.family = @family AND n.world = @world AND n.tick >= @from_tick AND n.tick <= @to_tick
)
DELETE FROM worldstore.snapshot_page p WHERE p.family = @family AND p.world = @world AND p.tick >= @from_tick AND p.tick <= @to_tick
RETURNING p.shared;

-- name: DeleteSnapshotPages :exec
DELETE FROM worldstore.snapshot_page WHERE family = @family AND world = @world AND tick = @tick;

-- name: OutlineSnapshot :many
SELECT p.part, p.checksum, p.from_entity, p.until_entity, p.shared, coalesce(h.count, 0)::integer AS count, coalesce(h.size, 0)::bigint AS size
FROM worldstore.snapshot_page p
LEFT JOIN LATERAL (SELECT * FROM worldstore.shared_page g WHERE g.family = @family AND g.page = p.shared LIMIT 1) h ON true
WHERE p.family = @family AND p.world = @world AND p.tick = @tick
ORDER BY p.part, p.from_entity;

-- name: HasSnapshotPart :one
SELECT EXISTS (SELECT FROM worldstore.snapshot_page p WHERE p.family = @family AND p.world = @world AND p.tick = @tick AND p.part = @part);

-- name: KeepSnapshot :many
-- Keeps it from being deleted, unless someone is doing so.
SELECT tick FROM worldstore.snapshot WHERE family = @family AND world = @world AND tick = @tick FOR KEY SHARE SKIP LOCKED;

-- name: PagesOfSnapshot :many
SELECT p.shared FROM worldstore.snapshot_page p WHERE p.family = @family AND p.world = @world AND p.tick = @tick ORDER BY p.part, p.from_entity;

-- name: UnpackedPagesOfSnapshot :many
SELECT p.shared FROM worldstore.snapshot_page p
LEFT JOIN LATERAL (SELECT * FROM worldstore.shared_page g WHERE g.family = @family AND g.page = p.shared LIMIT 1) h ON true
WHERE p.family = @family AND p.world = @world AND p.tick = @tick AND octet_length(h.bits) = 0 ORDER BY p.shared;

-- name: SizeOfCommonPages :one
-- Of the values in the pages that a snapshot shares with another.
SELECT coalesce(sum(h.size), 0)::bigint
FROM (
    SELECT a.shared FROM worldstore.snapshot_page a WHERE a.family = @family AND a.world = @world AND a.tick = @tick AND a.part > 0
    INTERSECT
    SELECT b.shared FROM worldstore.snapshot_page b WHERE b.family = @family AND b.world = @other_world AND b.tick = @other_tick
) p
LEFT JOIN LATERAL (SELECT * FROM worldstore.shared_page g WHERE g.family = @family AND g.page = p.shared LIMIT 1) h ON true;

-- name: SharedPageNumbers :many
SELECT page FROM worldstore.shared_page WHERE family = @family;

-- name: DeleteSharedPages :exec
DELETE FROM worldstore.shared_page WHERE family = @family AND page = ANY (@pages::bigint[]);

-- name: FreeSharedPages :exec
-- Those of some pages that no snapshot names. Asking for an order makes the planner take the index by page, whatever its statistics.
DELETE FROM worldstore.shared_page h
WHERE h.family = @family AND h.page = ANY (@pages::bigint[])
  AND h.page IS DISTINCT FROM (
      SELECT p.shared FROM worldstore.snapshot_page p WHERE p.family = @family AND p.shared >= h.page AND p.shared <> 0 ORDER BY p.shared LIMIT 1);
