-- In these queries "world" is a source: see the table of spans.
-- Finalizing renames the column commit.size, so a query that wants it finds it by its place.

-- name: LastCommit :one
SELECT * FROM worldstore.commit c (family, world, tick, previous, time, max_time, epoch, checksum, digest, last_id, total_events, total_size, size)
WHERE family = @family AND world = @world AND tick >= @from_tick AND tick <= @to_tick
ORDER BY tick DESC LIMIT 1;

-- name: ListCommits :many
SELECT * FROM worldstore.commit c (family, world, tick, previous, time, max_time, epoch, checksum, digest, last_id, total_events, total_size, size)
WHERE family = @family AND world = @world AND tick >= @from_tick AND tick <= @to_tick
ORDER BY tick LIMIT @most;

-- name: ListCommitSizes :many
-- What it takes to bound a read in bytes before fetching anything large.
SELECT tick, size, version
FROM worldstore.commit c (family, world, tick, previous, time, max_time, epoch, checksum, digest, last_id, total_events, total_size, size)
WHERE family = @family AND world = @world AND tick >= @from_tick AND tick <= @to_tick
ORDER BY tick LIMIT @most;

-- name: CommitTimes :many
SELECT tick, time FROM worldstore.commit WHERE family = @family AND world = @world AND tick = ANY (@ticks::bigint[]) ORDER BY tick;

-- name: CountCommits :one
SELECT count(*) FROM worldstore.commit WHERE family = @family AND world = @world AND tick >= @from_tick AND tick <= @to_tick;

-- name: FindTime :one
SELECT worldstore.find_time(@family::integer, @world::integer, @low::bigint, @high::bigint, @wanted::timestamptz)::bigint;

-- name: SampleCommits :many
-- The last commit at or before each of some ticks: one probe of the key each.
SELECT DISTINCT c.tick, c.previous, c.total_events, c.version
FROM (SELECT unnest(@ticks::bigint[]) AS tick) edge
CROSS JOIN LATERAL (
    SELECT k.tick, k.previous, k.total_events, k.version FROM worldstore.commit k
    WHERE k.family = @family AND k.world = @world AND k.tick >= @from_tick AND k.tick <= edge.tick
    ORDER BY k.tick DESC LIMIT 1
) c
ORDER BY c.tick;

-- name: ListMarks :many
SELECT tick, kind, version FROM worldstore.commit
WHERE family = @family AND world = @world AND tick >= @from_tick AND tick <= @to_tick AND kind <> 'tick'
ORDER BY tick DESC LIMIT @most;

-- name: DeleteCommits :exec
DELETE FROM worldstore.commit WHERE family = @family AND world = @world AND tick >= @from_tick AND tick <= @to_tick;
