-- name: ListThinnings :many
SELECT * FROM worldstore.thinning WHERE family = @family AND world = ANY (@sources::integer[]);

-- name: AddThinning :exec
INSERT INTO worldstore.thinning (family, world, to_tick, step, keep) VALUES (@family, @world, @to_tick, @step, @keep);

-- name: ExtendThinning :execrows
UPDATE worldstore.thinning SET to_tick = @to_tick WHERE family = @family AND world = @world AND to_tick = @was;

-- name: ListPolicies :many
SELECT * FROM worldstore.policy ORDER BY pattern;

-- name: PutPolicy :exec
INSERT INTO worldstore.policy (pattern, tiers, compact_after, keep) VALUES (@pattern, @tiers, @compact_after, @keep)
ON CONFLICT (pattern) DO UPDATE SET tiers = excluded.tiers, compact_after = excluded.compact_after, keep = excluded.keep, stored = excluded.stored;

-- name: DeletePolicy :execrows
DELETE FROM worldstore.policy WHERE pattern = @pattern;

-- name: GetMaintenance :many
SELECT * FROM worldstore.maintenance WHERE family = @family AND world = @world;

-- name: ListMaintenance :many
-- Every world, with the policy that need not be applied to it again yet, if there is one.
SELECT w.family, w.world, w.name, m.policy
FROM worldstore.world w
LEFT JOIN worldstore.maintenance m ON m.family = w.family AND m.world = w.world AND m.due > @now
WHERE w.name IS NOT NULL
ORDER BY w.name;

-- name: ClaimMaintenance :execrows
INSERT INTO worldstore.maintenance AS m (family, world, policy, due) VALUES (@family, @world, @policy, @until)
ON CONFLICT (family, world) DO UPDATE SET policy = excluded.policy, due = excluded.due WHERE m.due <= @now OR m.policy <> excluded.policy;

-- name: PutMaintenance :exec
INSERT INTO worldstore.maintenance AS m (family, world, policy, due, caught_up, compacted, held_by)
VALUES (@family, @world, @policy, @due, sqlc.narg(caught_up), @compacted, @held_by)
ON CONFLICT (family, world) DO UPDATE SET policy = excluded.policy, due = excluded.due,
    caught_up = coalesce(excluded.caught_up, m.caught_up), compacted = excluded.compacted, held_by = excluded.held_by;

-- name: AuditedActions :many
SELECT DISTINCT action FROM worldstore.audit_entry WHERE family = @family AND name = @name AND time > @since AND reason = @reason;

-- name: IsStandby :one
SELECT pg_catalog.pg_is_in_recovery()::boolean;
