-- For sqlc alone. In a database the schema is made before goose runs, because it holds goose's version table.
CREATE SCHEMA worldstore;
CREATE TABLE worldstore.schema_version (version_id bigint NOT NULL);
