-- name: GetHead :one
SELECT w.name, coalesce(w.head, -1)::bigint AS head, f.generation
FROM worldstore.world w JOIN worldstore.family f ON f.family = w.family WHERE w.family = @family AND w.world = @world;

-- name: Notify :exec
SELECT pg_catalog.pg_notify(@channel::text, topic) FROM pg_catalog.unnest(@topics::text[]) AS topic;

-- name: LockKey :exec
SELECT pg_catalog.pg_advisory_xact_lock(@key::bigint);

-- name: TryLockKey :one
SELECT pg_catalog.pg_try_advisory_xact_lock(@key::bigint)::boolean;

-- name: ListCheckpoints :many
SELECT name, tick, version FROM worldstore.checkpoint WHERE family = @family AND world = @world ORDER BY name;

-- name: GetCheckpoint :one
SELECT tick, version FROM worldstore.checkpoint WHERE family = @family AND world = @world AND name = @name;

-- name: PutCheckpoint :exec
INSERT INTO worldstore.checkpoint (family, world, name, tick, version) VALUES (@family, @world, @name, @tick, @version)
ON CONFLICT (family, world, name) DO UPDATE SET tick = excluded.tick, version = excluded.version;

-- name: UpdateCheckpoint :execrows
UPDATE worldstore.checkpoint SET tick = @tick, version = @version WHERE family = @family AND world = @world AND name = @name;

-- name: DeleteCheckpoint :execrows
DELETE FROM worldstore.checkpoint WHERE family = @family AND world = @world AND name = @name;
