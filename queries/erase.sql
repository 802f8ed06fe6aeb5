-- name: GetErasure :one
SELECT generation, erasure, erased_from, erased_to, coalesce(erasing_until > statement_timestamp(), false)::boolean AS erasing
FROM worldstore.family WHERE family = @family;

-- name: PutErasure :exec
-- A lease of 0 has ended.
UPDATE worldstore.family
SET generation = @generation, erasure = @erasure, erasing_until = statement_timestamp() + sqlc.arg(lease_micros)::bigint * interval '1 microsecond'
WHERE family = @family;

-- name: WidenErased :exec
UPDATE worldstore.family
SET erased_from = least(erased_from, sqlc.arg(from_tick)::bigint), erased_to = greatest(erased_to, sqlc.arg(to_tick)::bigint)
WHERE family = @family;

-- name: FamilySpans :many
-- The stored ticks of each world, oldest first. An empty world has none.
SELECT w.world, w.name::text AS name, w.head::bigint AS head, w.epoch, s.source, s.from_tick, least(s.to_tick, w.head)::bigint AS to_tick
FROM worldstore.world w
JOIN worldstore.span s ON s.family = w.family AND s.world = w.world
WHERE w.family = @family AND w.name IS NOT NULL AND s.from_tick <= w.head
ORDER BY w.name, s.from_tick;

-- name: FamilyAudit :many
SELECT * FROM worldstore.audit_entry WHERE family = @family;

-- name: RewordAudit :exec
UPDATE worldstore.audit_entry SET who = @who, reason = @reason WHERE family = @family AND id = @id;

-- name: EndedFamilies :many
-- Those that only the audit remembers.
SELECT DISTINCT a.family FROM worldstore.audit_entry a
WHERE NOT EXISTS (SELECT FROM worldstore.world w WHERE w.family = a.family AND w.name IS NOT NULL);

-- name: TransfersTouching :many
-- It names no family, because any may have sent to this one.
SELECT t.family, t.id FROM worldstore.transfer t WHERE t.family = @family OR t.to_family = sqlc.arg(family)::integer OR t.bound_for = ANY (@names::text[]);

-- name: LockTransfer :many
SELECT * FROM worldstore.transfer WHERE family = @family AND id = @id FOR UPDATE;

-- name: RewriteTransfer :exec
-- The problem may quote a value.
UPDATE worldstore.transfer SET payload = @payload, entities = @entities, problem = '' WHERE family = @family AND id = @id;

-- name: ReceiptOf :many
SELECT state, epoch FROM worldstore.receipt WHERE family = @family AND id = @id AND leg = @leg;

-- name: FamilyCrossings :many
SELECT * FROM worldstore.crossing
WHERE family = @family AND (world, tick) > (sqlc.arg(after_world)::integer, sqlc.arg(after_tick)::bigint) ORDER BY world, tick LIMIT @most;

-- name: RewriteCrossing :exec
UPDATE worldstore.crossing SET departed = @departed, arrived = @arrived WHERE family = @family AND world = @world AND tick = @tick;
