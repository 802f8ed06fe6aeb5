-- +goose Up

-- One row for each action of an operator, written in that action's transaction and so
-- in its family. Nothing deletes a row, not even the end of the family. Only who and
-- reason are free text, so those are all that an erasure has to rewrite.
CREATE TABLE worldstore.audit_entry (
    family      integer NOT NULL,
    world       integer NOT NULL,
    id          uuid NOT NULL DEFAULT pg_catalog.gen_random_uuid(),
    time        timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
    name        text COLLATE "C" NOT NULL, -- the world's, at that time
    action      text NOT NULL,
    who         text NOT NULL,
    reason      text NOT NULL,
    tick        bigint,      -- of the commit that the action made, if it made one
    commit_time timestamptz, -- of that commit, by which a fork knows that it inherited it
    PRIMARY KEY (family, id)
);
CREATE INDEX audit_by_time ON worldstore.audit_entry (time, id);
CREATE INDEX audit_by_name ON worldstore.audit_entry (name, time, id);
CREATE INDEX audit_by_tick ON worldstore.audit_entry (family, tick) WHERE tick IS NOT NULL;

CREATE VIEW worldstore.audit AS
SELECT time, name AS world, action, who, nullif(reason, '') AS reason, tick FROM worldstore.audit_entry;

CREATE VIEW worldstore.checkpoints AS
SELECT w.name AS world, c.name, c.tick, c.version, w.head, w.head - c.tick AS lag
FROM worldstore.checkpoint c
JOIN worldstore.world w ON w.family = c.family AND w.world = c.world;

-- A revoked token keeps its row, so that revoking the last one does not open the server to all.
CREATE TABLE worldstore.token (
    hash    bytea PRIMARY KEY, -- SHA-256 of the secret, which is random and so needs no slow hash
    name    text COLLATE "C" NOT NULL,
    worlds  text[] NOT NULL,
    rights  text[] NOT NULL,
    created timestamptz NOT NULL DEFAULT pg_catalog.now(),
    revoked timestamptz
);
CREATE UNIQUE INDEX token_by_name ON worldstore.token (name) WHERE revoked IS NULL;

CALL worldstore.adopt('worldstore.audit_entry');
CALL worldstore.adopt('worldstore.audit');
CALL worldstore.adopt('worldstore.checkpoints');
CALL worldstore.adopt('worldstore.token');
CALL worldstore.adopt('worldstore.first_of_name'); -- made before adopt was
