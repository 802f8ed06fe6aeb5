-- name: TakeLease :one
-- The epoch follows the clock, so that one lost in a failover is never given out again.
-- Leases use statement_timestamp() because Citus refuses a volatile function in an UPDATE.
UPDATE worldstore.world
SET epoch = greatest(epoch + 1, (date_part('epoch', statement_timestamp()) * 1000000)::bigint),
    lease_until = statement_timestamp() + sqlc.arg(lease_micros)::bigint * interval '1 microsecond'
WHERE family = @family AND world = @world
  AND (sqlc.arg(takeover)::boolean OR lease_until IS NULL OR lease_until <= statement_timestamp())
RETURNING epoch;

-- name: RenewLease :execrows
UPDATE worldstore.world SET lease_until = statement_timestamp() + sqlc.arg(lease_micros)::bigint * interval '1 microsecond'
WHERE family = @family AND world = @world AND epoch = @epoch AND lease_until IS NOT NULL;

-- name: ReleaseLease :exec
UPDATE worldstore.world SET lease_until = NULL WHERE family = @family AND world = @world AND epoch = @epoch;

-- name: MoveHead :execrows
UPDATE worldstore.world
SET head = @head::bigint, first_tick = coalesce(first_tick, @first_tick::bigint), version = @version, last_id = @last_id,
    lease_until = statement_timestamp() + sqlc.arg(lease_micros)::bigint * interval '1 microsecond'
WHERE family = @family AND world = @world AND epoch = @epoch AND coalesce(head, -1) = sqlc.arg(expected_head)::bigint;
