-- name: ListShapes :many
SELECT version, shapes FROM worldstore.shape WHERE family = @family AND world = @world;

-- name: PutShapes :exec
INSERT INTO worldstore.shape (family, world, version, shapes) VALUES (@family, @world, @version, @shapes)
ON CONFLICT (family, world, version) DO UPDATE SET shapes = excluded.shapes;

-- name: InheritShapes :exec
INSERT INTO worldstore.shape (family, world, version, shapes)
SELECT s.family, @fork::integer, s.version, s.shapes FROM worldstore.shape s
WHERE s.family = @family AND s.world = @parent AND s.version <= @version;
