-- In these queries "world" is a source: see the table of spans.

-- name: DeleteColumnPages :exec
DELETE FROM worldstore.column_page WHERE family = @family AND world = @world AND to_tick = @to_tick AND page = ANY (@pages::integer[]);
