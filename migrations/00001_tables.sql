-- The private tables. Every key starts with (family, world): a root world and
-- its forks are a family, which is the unit of locking and of sharding.
--
-- Text columns cannot hold NUL, and pages use U+001D to U+001F as separators, so
-- in names those four characters are stored as U+FDD0 to U+FDD3. A *_sql column
-- is NULL unless jsonb would refuse the value beside it; it then holds the
-- nearest thing that jsonb accepts.

-- +goose Up

-- A program is refused only if its format is below oldest_allowed, so that
-- releases can be rolled out one server at a time.
CREATE TABLE worldstore.format (
    current_format integer PRIMARY KEY,
    oldest_allowed integer NOT NULL
);

CREATE SEQUENCE worldstore.world_id AS integer;

-- Names are unique across families, which a sharded table could not enforce.
CREATE TABLE worldstore.directory (
    name   text COLLATE "C" PRIMARY KEY,
    family integer NOT NULL,
    world  integer NOT NULL
);

-- Locked by whatever changes which ticks are kept, or how. Appends never lock it.
CREATE TABLE worldstore.family (
    family integer PRIMARY KEY
);

-- A dropped world keeps its row, without a name, until its history is swept away.
CREATE TABLE worldstore.world (
    family      integer NOT NULL,
    world       integer NOT NULL,
    name        text COLLATE "C",
    parent      integer,
    fork_tick   bigint,
    first_tick  bigint,
    head        bigint,
    pruned      boolean NOT NULL DEFAULT false,
    version     integer NOT NULL DEFAULT 1,
    last_id     bigint  NOT NULL DEFAULT 0,
    epoch       bigint  NOT NULL DEFAULT 0,
    lease_until timestamptz,
    schema      text    NOT NULL DEFAULT '',
    past_refs   text    NOT NULL DEFAULT '', -- the refs of earlier schemas, by version, for forks
    PRIMARY KEY (family, world)
) WITH (fillfactor = 50);

-- A world's history is the ticks from_tick to to_tick of each source, in order.
-- A source is the world itself, an ancestor, or a number that holds nothing but
-- the base commit made by a prune. In the tables below, "world" is the source.
CREATE TABLE worldstore.span (
    family    integer NOT NULL,
    world     integer NOT NULL,
    source    integer NOT NULL,
    from_tick bigint  NOT NULL,
    to_tick   bigint  NOT NULL,
    PRIMARY KEY (family, world, from_tick)
);

CREATE TABLE worldstore.commit (
    family       integer     NOT NULL,
    world        integer     NOT NULL,
    tick         bigint      NOT NULL,
    previous     bigint      NOT NULL, -- -1 for the first
    time         timestamptz NOT NULL,
    max_time     timestamptz NOT NULL, -- running maximum, since times may run backwards
    epoch        bigint      NOT NULL,
    checksum     bigint      NOT NULL, -- XXH3-64 of the logical content
    digest       bigint      NOT NULL, -- of the imported line, or 0
    last_id      bigint      NOT NULL, -- running maximum of the decimal ids used
    total_events bigint      NOT NULL, -- running sums, this commit included
    total_size   bigint      NOT NULL,
    size         bigint      NOT NULL,
    events       integer     NOT NULL,
    version      integer     NOT NULL,
    kind         text        NOT NULL,
    inputs       text,
    meta         text,
    inputs_sql   text,
    meta_sql     text,
    PRIMARY KEY (family, world, tick)
);
CREATE INDEX commit_marks ON worldstore.commit (family, world, tick) WHERE kind <> 'tick';

CREATE TABLE worldstore.event (
    family    integer NOT NULL,
    world     integer NOT NULL,
    tick      bigint  NOT NULL,
    seq       integer NOT NULL,
    version   integer NOT NULL,
    entity    text COLLATE "C",
    component text COLLATE "C" NOT NULL,
    data      text,
    actor     text COLLATE "C",
    data_sql  text
);

-- To the planner a world newer than its statistics has one row, and any index
-- that starts with (family, world) looks as good as another. So each index is
-- partial, and a query can use only those whose condition it states.
CREATE INDEX event_by_tick ON worldstore.event (family, world, tick) WHERE seq >= 0;
-- A coarse tick bounds the scan of a long-lived entity, yet lets equal keys share one entry.
CREATE INDEX event_by_entity ON worldstore.event (family, world, entity, (tick >> 10)) WHERE entity IS NOT NULL;
CREATE INDEX event_by_resource ON worldstore.event (family, world, (tick >> 10)) WHERE entity IS NULL;

-- A segment holds every event of the ticks from_tick to to_tick, in place of rows.
CREATE TABLE worldstore.segment (
    family    integer NOT NULL,
    world     integer NOT NULL,
    to_tick   bigint  NOT NULL,
    from_tick bigint  NOT NULL,
    version   integer NOT NULL,
    sealed    boolean NOT NULL, -- compaction will not merge it again
    PRIMARY KEY (family, world, to_tick)
);
CREATE INDEX segment_unsealed ON worldstore.segment (family, world, to_tick) WHERE NOT sealed;

-- The pages of a segment divide up the ids: from_entity <= id < until_entity,
-- from '' (the resources) to NULL. For each of its entities, the body has
--   U+001D entity { U+001E actor U+001F component U+001F data U+001F tick-from_tick U+001F seq }
-- where a number below 50,000 is the one character 32 past it, and any other is decimal.
CREATE TABLE worldstore.event_page (
    family       integer NOT NULL,
    world        integer NOT NULL,
    to_tick      bigint  NOT NULL,
    checksum     bigint  NOT NULL,
    from_entity  text COLLATE "C" NOT NULL,
    until_entity text COLLATE "C",
    body         text COLLATE "C" NOT NULL,
    body_sql     text COLLATE "C",
    PRIMARY KEY (family, world, to_tick, from_entity)
);

CREATE TABLE worldstore.snapshot (
    family     integer NOT NULL,
    world      integer NOT NULL,
    tick       bigint  NOT NULL,
    checksum   bigint  NOT NULL,
    total_size bigint  NOT NULL, -- of the log, at this tick
    size       bigint  NOT NULL, -- of the state, by the same measure
    entities   integer NOT NULL, -- at least; a hint for allocation
    pages      integer NOT NULL,
    components text COLLATE "C" NOT NULL, -- in order, joined by U+001F
    PRIMARY KEY (family, world, tick)
);

-- The pages of each component divide up the ids as those of a segment do.
CREATE TABLE worldstore.snapshot_page (
    family       integer NOT NULL,
    world        integer NOT NULL,
    tick         bigint  NOT NULL,
    checksum     bigint  NOT NULL,
    part         integer NOT NULL, -- the component's place in the snapshot's list, from 1
    from_entity  text COLLATE "C" NOT NULL,
    until_entity text COLLATE "C",
    component    text COLLATE "C" NOT NULL,
    entities     text COLLATE "C" NOT NULL, -- joined by U+001F
    data         text COLLATE "C" NOT NULL, -- likewise
    data_sql     text COLLATE "C",
    PRIMARY KEY (family, world, tick, part, from_entity)
);

CREATE TABLE worldstore.tag (
    family integer NOT NULL,
    world  integer NOT NULL,
    name   text COLLATE "C" NOT NULL,
    tick   bigint  NOT NULL,
    PRIMARY KEY (family, world, name)
);

-- How far a read model has got. Prune stops at the oldest.
CREATE TABLE worldstore.checkpoint (
    family  integer NOT NULL,
    world   integer NOT NULL,
    name    text COLLATE "C" NOT NULL,
    tick    bigint  NOT NULL,
    version integer NOT NULL,
    PRIMARY KEY (family, world, name)
);

-- +goose StatementBegin
DO $$
BEGIN
    IF EXISTS (SELECT FROM pg_catalog.pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)) THEN
        ALTER TABLE worldstore.event ALTER data SET COMPRESSION lz4;
        ALTER TABLE worldstore.event_page ALTER body SET COMPRESSION lz4;
        ALTER TABLE worldstore.snapshot_page ALTER entities SET COMPRESSION lz4, ALTER data SET COMPRESSION lz4;
    END IF;
END
$$;
-- +goose StatementEnd
