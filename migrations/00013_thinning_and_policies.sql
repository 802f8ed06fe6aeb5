-- +goose Up

-- A source that thinning has filled. The spans that name it are the thinned stretches of their worlds.
CREATE TABLE worldstore.thinning (
    family  integer NOT NULL,
    world   integer NOT NULL, -- the source
    to_tick bigint  NOT NULL, -- its last commit, after which the next step may add more
    step    text    NOT NULL, -- as users write it, or '' if only tagged states are left
    keep    text[]  NOT NULL, -- the components that have all their events, in order
    PRIMARY KEY (family, world)
);
CALL worldstore.adopt('worldstore.thinning');

CREATE VIEW worldstore.thinned AS
SELECT d.name AS world, s.from_tick, s.to_tick, nullif(t.step, '') AS step, t.keep AS keep_components
FROM worldstore.directory d
JOIN worldstore.span s ON s.family = d.family AND s.world = d.world
JOIN worldstore.thinning t ON t.family = s.family AND t.world = s.source;
CALL worldstore.adopt('worldstore.thinned');

CREATE TABLE worldstore.policy (
    pattern       text COLLATE "C" PRIMARY KEY,
    tiers         text        NOT NULL, -- as users write them
    compact_after bigint      NOT NULL, -- nanoseconds
    keep          text[]      NOT NULL,
    stored        timestamptz NOT NULL DEFAULT pg_catalog.now()
);
CALL worldstore.adopt('worldstore.policy');

-- What the maintainers of a world tell each other. Losing a row costs only a repeated look.
CREATE TABLE worldstore.maintenance (
    family    integer     NOT NULL,
    world     integer     NOT NULL,
    policy    timestamptz NOT NULL, -- when the policy that was last applied had been stored
    due       timestamptz NOT NULL, -- until then, a maintainer that follows leaves the world to the others
    caught_up timestamptz,          -- when a pass last left nothing undone
    compacted bigint      NOT NULL DEFAULT 0,
    held_by   text        NOT NULL DEFAULT '',
    PRIMARY KEY (family, world)
) WITH (fillfactor = 50);
CALL worldstore.adopt('worldstore.maintenance');

-- Under a policy, history is deleted as fast as it is written. By default a vacuum would wait
-- until a fifth of a table was dead, and then work more slowly than a game writes.
-- The lock that this takes stops no append, and a running autovacuum gives way to it after a second.
-- +goose StatementBegin
DO $$
DECLARE
    churning regclass;
BEGIN
    SET LOCAL lock_timeout = '5s';
    FOR churning IN SELECT c.oid FROM pg_catalog.pg_class c
                    WHERE c.relnamespace = 'worldstore'::regnamespace AND c.relkind = 'r' AND c.relname ~ '^(commit|event|segment|snapshot)|_page$' LOOP
        EXECUTE format('ALTER TABLE %s SET (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_limit = 2000, '
                       'toast.autovacuum_vacuum_scale_factor = 0.02, toast.autovacuum_vacuum_cost_limit = 2000)', churning);
    END LOOP;
END
$$;
-- +goose StatementEnd
