-- +goose Up

-- The root of the family that first had each name. The row outlives a drop, so
-- that a bare tick, which names no world, is never taken for one of a later world.
-- Having no column "family", the table stays on the coordinator of a Citus cluster.
CREATE TABLE worldstore.first_of_name (
    name text COLLATE "C" PRIMARY KEY,
    root integer NOT NULL
);
INSERT INTO worldstore.first_of_name (name, root) SELECT name, family FROM worldstore.directory;
