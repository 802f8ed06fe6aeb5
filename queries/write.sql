-- name: TakeLease :one
-- The epoch follows the clock, so that one lost in a failover is never given out again.
-- A lease that has run out is taken only if it is still the one seen before: a live
-- writer's may look old after a wait for its row.
-- Leases use statement_timestamp() because Citus refuses a volatile function in an UPDATE.
UPDATE worldstore.world
SET epoch = greatest(epoch + 1, (date_part('epoch', statement_timestamp()) * 1000000)::bigint),
    lease_until = statement_timestamp() + sqlc.arg(lease_micros)::bigint * interval '1 microsecond'
WHERE family = @family AND world = @world
  AND (sqlc.arg(takeover)::boolean OR lease_until IS NULL OR lease_until <= statement_timestamp() AND lease_until = sqlc.narg(seen))
RETURNING epoch;

-- name: RenewLease :execrows
UPDATE worldstore.world SET lease_until = statement_timestamp() + sqlc.arg(lease_micros)::bigint * interval '1 microsecond'
WHERE family = @family AND world = @world AND epoch = @epoch AND lease_until IS NOT NULL;

-- name: ReleaseLease :exec
UPDATE worldstore.world SET lease_until = NULL WHERE family = @family AND world = @world AND epoch = @epoch;

-- name: Obstacles :many
-- The sessions that hold up worldstore's statements, and its commits that wait for a standby.
-- copy_progress is '' unless the session waits for the data of one of our COPY statements.
-- On Citus the locks are on workers, out of sight, so any session that has long been in that state counts.
SELECT a.pid::integer AS pid, coalesce(a.wait_event = 'SyncRep', false)::boolean AS standby,
       concat_ws(', ', a.usename, nullif(a.application_name, ''), a.state)::text AS activity,
       (CASE WHEN a.state = 'active' AND a.wait_event = 'ClientRead' AND a.query LIKE 'COPY worldstore.%'
             THEN concat_ws(' ', extract(epoch FROM a.query_start), p.bytes_processed) ELSE '' END)::text AS copy_progress
FROM pg_catalog.pg_stat_activity a
LEFT JOIN pg_catalog.pg_stat_progress_copy p ON p.pid = a.pid
WHERE a.datname = current_database() AND (a.wait_event = 'SyncRep' OR a.pid IN (
    SELECT unnest(pg_catalog.pg_blocking_pids(w.pid)) FROM pg_catalog.pg_stat_activity w
    WHERE w.datname = current_database() AND w.wait_event_type = 'Lock' AND w.query LIKE '%worldstore.%')
    OR a.state = 'active' AND a.wait_event = 'ClientRead' AND a.query LIKE 'COPY worldstore.%' AND a.query_start < now() - interval '2 seconds'
        AND EXISTS (SELECT FROM pg_catalog.pg_extension WHERE extname = 'citus'))
ORDER BY standby DESC, a.wait_event_type IS NOT DISTINCT FROM 'Lock', a.pid;

-- name: EndSession :exec
SELECT pg_catalog.pg_terminate_backend(@pid::integer);

-- name: MoveHead :execrows
UPDATE worldstore.world
SET head = @head::bigint, first_tick = coalesce(first_tick, @first_tick::bigint), version = @version, last_id = @last_id,
    lease_until = statement_timestamp() + sqlc.arg(lease_micros)::bigint * interval '1 microsecond'
WHERE family = @family AND world = @world AND epoch = @epoch AND coalesce(head, -1) = sqlc.arg(expected_head)::bigint;
