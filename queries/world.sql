-- Finalizing renames the column world.fork_tick, so these queries find it by its place.

-- name: Format :one
SELECT current_format, oldest_allowed, (SELECT coalesce(max(version_id), 0) FROM worldstore.schema_version)::bigint AS migration
FROM worldstore.format;

-- name: NewWorldID :one
SELECT nextval('worldstore.world_id')::integer;

-- name: FindName :one
SELECT family, world FROM worldstore.directory WHERE name = @name;

-- name: AddName :execrows
INSERT INTO worldstore.directory (name, family, world) VALUES (@name, @family, @world) ON CONFLICT DO NOTHING;

-- name: MoveName :exec
UPDATE worldstore.directory SET world = @world WHERE name = @name;

-- name: DeleteName :exec
DELETE FROM worldstore.directory WHERE name = @name;

-- name: FirstOfName :one
SELECT root FROM worldstore.first_of_name WHERE name = @name;

-- name: AddFirstOfName :exec
INSERT INTO worldstore.first_of_name (name, root) VALUES (@name, @root) ON CONFLICT DO NOTHING;

-- name: AddFamily :exec
INSERT INTO worldstore.family (family) VALUES (@family);

-- name: LockFamily :exec
SELECT family FROM worldstore.family WHERE family = @family FOR UPDATE;

-- name: ShareFamily :exec
-- The weakest lock, which only LockFamily excludes: it keeps the spans as they are.
SELECT family FROM worldstore.family WHERE family = @family FOR KEY SHARE;

-- name: AddWorld :exec
INSERT INTO worldstore.world
SELECT @family::integer, @world::integer, sqlc.narg(name)::text, sqlc.narg(parent)::integer, sqlc.narg(fork_tick)::bigint,
       sqlc.narg(first_tick)::bigint, sqlc.narg(head)::bigint, @pruned::boolean, @version::integer, @last_id::bigint,
       0 AS epoch, NULL AS lease_until, @schema::text, @past_refs::text;

-- name: DeleteSpans :exec
DELETE FROM worldstore.span WHERE family = @family AND world = @world;

-- name: GetWorld :many
-- One row for each span, oldest first.
SELECT sqlc.embed(w), p.name AS parent_name, coalesce(w.lease_until > clock_timestamp(), false)::boolean AS live,
       s.source, s.from_tick, s.to_tick, f.generation, f.erased_from, f.erased_to,
       coalesce(f.erasing_until > clock_timestamp(), false)::boolean AS erasing, (f.erasure IS NOT NULL)::boolean AS unfinished
FROM worldstore.world w (family, world, name, parent, fork_tick)
JOIN worldstore.family f ON f.family = w.family
JOIN worldstore.span s ON s.family = w.family AND s.world = w.world
LEFT JOIN worldstore.world p ON p.family = w.family AND p.world = w.parent
WHERE w.family = @family AND w.world = @world
ORDER BY s.from_tick;

-- name: ListWorlds :many
SELECT sqlc.embed(w), p.name AS parent_name, coalesce(w.lease_until > clock_timestamp(), false)::boolean AS live,
       f.generation, (f.erasure IS NOT NULL)::boolean AS erasing
FROM worldstore.world w (family, world, name, parent, fork_tick)
JOIN worldstore.family f ON f.family = w.family
LEFT JOIN worldstore.world p ON p.family = w.family AND p.world = w.parent
WHERE w.name IS NOT NULL
ORDER BY w.name;

-- name: LockWorld :one
SELECT * FROM worldstore.world w (family, world, name, parent, fork_tick) WHERE family = @family AND world = @world FOR UPDATE;

-- name: RenameWorld :exec
UPDATE worldstore.world SET name = @name, lease_until = NULL, epoch = epoch + 1 WHERE family = @family AND world = @world;

-- name: SetSchema :exec
UPDATE worldstore.world SET schema = @schema, past_refs = @past_refs WHERE family = @family AND world = @world;

-- name: ListTags :many
SELECT name, tick FROM worldstore.tag WHERE family = @family AND world = @world ORDER BY tick, name;

-- name: GetTag :one
SELECT tick FROM worldstore.tag WHERE family = @family AND world = @world AND name = @name;

-- name: PutTag :exec
INSERT INTO worldstore.tag (family, world, name, tick) VALUES (@family, @world, @name, @tick)
ON CONFLICT (family, world, name) DO UPDATE SET tick = excluded.tick;

-- name: DeleteTag :execrows
DELETE FROM worldstore.tag WHERE family = @family AND world = @world AND name = @name;
