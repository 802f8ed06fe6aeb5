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
SELECT tick, previous, size, version
FROM worldstore.commit c (family, world, tick, previous, time, max_time, epoch, checksum, digest, last_id, total_events, total_size, size)
WHERE family = @family AND world = @world AND tick >= @from_tick AND tick <= @to_tick
ORDER BY tick LIMIT @most;

-- name: CommitTimes :many
SELECT tick, time FROM worldstore.commit WHERE family = @family AND world = @world AND tick = ANY (@ticks::bigint[]) ORDER BY tick;

-- name: CountCommits :one
-- The rows of a range, and all the commits of the pages that start in it.
SELECT ((SELECT count(*) FROM worldstore.commit c WHERE c.family = @family AND c.world = @world AND c.tick >= @from_tick AND c.tick <= @to_tick)
  + (SELECT coalesce(sum(p.commits), 0) FROM worldstore.header_page p
     WHERE p.family = @family AND p.world = @world AND p.from_tick >= @from_tick AND p.from_tick <= @to_tick))::bigint;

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
WHERE family = @family AND world = @world AND tick >= @from_tick AND tick <= @to_tick AND kind <> 'tick' AND kind NOT IN ('thinned', 'inexact')
ORDER BY tick DESC LIMIT @most;

-- name: DeleteCommits :exec
-- The rows of a range, and the pages that lie wholly in it.
WITH pages AS (
    DELETE FROM worldstore.header_page p WHERE p.family = @family AND p.world = @world AND p.from_tick BETWEEN @from_tick AND @to_tick AND p.to_tick <= @to_tick
)
DELETE FROM worldstore.commit c WHERE c.family = @family AND c.world = @world AND c.tick >= @from_tick AND c.tick <= @to_tick;

-- name: DeleteChosenCommits :exec
-- The rows of some ticks, and the pages that start at some others.
WITH pages AS (
    DELETE FROM worldstore.header_page p WHERE p.family = @family AND p.world = @world AND p.from_tick = ANY (@pages::bigint[])
)
DELETE FROM worldstore.commit c WHERE c.family = @family AND c.world = @world AND c.tick = ANY (@ticks::bigint[]);

-- name: ListLooseCommits :many
-- The rows that could be in a header page.
SELECT * FROM worldstore.commit c (family, world, tick, previous, time, max_time, epoch, checksum, digest, last_id, total_events, total_size, size)
WHERE family = @family AND world = @world AND tick >= @from_tick AND tick <= @to_tick AND kind = ANY (@kinds::text[])
  AND inputs_sql IS NULL AND meta_sql IS NULL AND coalesce(octet_length(inputs), 0) + coalesce(octet_length(meta), 0) <= sqlc.arg(most_text)::integer
ORDER BY tick LIMIT @most;

-- name: ListHeaderPages :many
-- The last that starts at or before a range, and those that start in it.
SELECT p.* FROM worldstore.header_page p
WHERE p.family = @family AND p.world = @world AND p.from_tick <= @to_tick AND p.from_tick >= coalesce(
    (SELECT n.from_tick FROM worldstore.header_page n WHERE n.family = @family AND n.world = @world AND n.from_tick <= @from_tick ORDER BY n.from_tick DESC LIMIT 1), @from_tick)
ORDER BY p.from_tick LIMIT @most;

-- name: FindHeaderPages :many
-- The last that starts at or before each of some ticks.
SELECT p.* FROM worldstore.header_page p
WHERE p.family = @family AND p.world = @world AND p.from_tick = ANY (ARRAY(
    SELECT (SELECT n.from_tick FROM worldstore.header_page n WHERE n.family = @family AND n.world = @world AND n.from_tick <= wanted.tick ORDER BY n.from_tick DESC LIMIT 1)
    FROM (SELECT unnest(@ticks::bigint[]) AS tick) wanted))
ORDER BY p.from_tick;
