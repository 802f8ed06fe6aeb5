-- name: AddAuditEntry :exec
INSERT INTO worldstore.audit_entry (family, world, name, action, who, reason, tick, commit_time)
VALUES (@family, @world, @name, @action, @who, @reason, @tick, @commit_time);

-- name: ListAudit :many
-- It names no family, because a name passes from one to another.
SELECT * FROM worldstore.audit_entry a
WHERE (sqlc.arg(name)::text = '' OR a.name = sqlc.arg(name)::text)
  AND (a.time, a.id) > (sqlc.arg(after_time)::timestamptz, sqlc.arg(after_id)::uuid)
ORDER BY a.time, a.id LIMIT sqlc.arg(most);

-- name: AuditAtTicks :many
SELECT * FROM worldstore.audit_entry WHERE family = @family AND tick = ANY (@ticks::bigint[]);
