-- name: AddToken :execrows
INSERT INTO worldstore.token (hash, name, worlds, rights) VALUES (@hash, @name, @worlds, @rights) ON CONFLICT DO NOTHING;

-- name: ListTokens :many
SELECT * FROM worldstore.token ORDER BY name, created;

-- name: FindToken :one
SELECT * FROM worldstore.token WHERE hash = @hash AND revoked IS NULL;

-- name: RevokeToken :execrows
UPDATE worldstore.token SET revoked = pg_catalog.now() WHERE name = @name AND revoked IS NULL;
