-- Entities on their way between worlds. eventstore/transfer.go explains the protocol.

-- +goose Up

-- The outbox, in the sender's family. Both ends go by name, so that a row passes to a
-- rewound world's successor and never to a fork. It is deleted after the arrival.
CREATE TABLE worldstore.transfer (
    family    integer NOT NULL,
    world     integer NOT NULL,
    id        text COLLATE "C" NOT NULL,
    leg       integer NOT NULL DEFAULT 0, -- above 0 it is on its way back, and bound_for is from_name
    from_name text COLLATE "C" NOT NULL,
    to_name   text COLLATE "C" NOT NULL,
    bound_for text COLLATE "C" NOT NULL,
    to_family integer,                    -- that has this leg's receipt; NULL until some world has the name
    tick      bigint NOT NULL,
    seq       integer NOT NULL,
    sent      timestamptz NOT NULL DEFAULT pg_catalog.now(),
    version   integer NOT NULL,
    new_ids   boolean NOT NULL,
    entities  integer NOT NULL,
    problem   text NOT NULL DEFAULT '',   -- why the receiver last refused it
    payload   text NOT NULL,              -- {"ENTITY":{"COMPONENT":value}}, with the resources under ""
    PRIMARY KEY (family, id)
);
CREATE INDEX transfer_by_destination ON worldstore.transfer (bound_for, sent, tick, seq);

-- In the receiver's family. It is deleted once the outbox no longer has that leg.
CREATE TABLE worldstore.receipt (
    family      integer NOT NULL,
    id          text COLLATE "C" NOT NULL,
    leg         integer NOT NULL,
    from_family integer NOT NULL,
    state       text NOT NULL CHECK (state IN ('claimed', 'arrived', 'void')),
    epoch       bigint NOT NULL, -- of the writer that claimed it
    PRIMARY KEY (family, id, leg)
);

-- Which entities left or arrived in a tick, for as long as a restore can reach behind it.
CREATE TABLE worldstore.crossing (
    family   integer NOT NULL,
    world    integer NOT NULL,
    tick     bigint NOT NULL,
    version  integer NOT NULL,
    departed text NOT NULL, -- JSON arrays of ids
    arrived  text NOT NULL,
    PRIMARY KEY (family, world, tick)
);

-- Private. Citus can join across families only with a result that it has gathered first.
CREATE VIEW worldstore.open_transfer AS
WITH decided AS MATERIALIZED (SELECT id, leg, state FROM worldstore.receipt WHERE state <> 'claimed')
SELECT t.family, t.id, t.leg, t.from_name, t.to_name, t.bound_for, t.to_family, t.tick, t.seq, t.sent, t.version, t.new_ids, t.entities,
       (CASE WHEN d.state = 'void' THEN 'its return was cut short; return it again' ELSE t.problem END)::text AS problem
FROM worldstore.transfer t
LEFT JOIN decided d ON d.id = t.id AND d.leg = t.leg
WHERE d.state IS DISTINCT FROM 'arrived';

CREATE VIEW worldstore.transfers AS
SELECT o.id AS transfer, o.from_name AS "from", o.to_name AS "to", o.entities, o.sent, o.leg > 0 AS returned,
       nullif(o.problem, '') AS problem, t.payload::json AS contents
FROM worldstore.open_transfer o
JOIN worldstore.transfer t ON t.family = o.family AND t.id = o.id;

CALL worldstore.adopt('worldstore.transfer');
CALL worldstore.adopt('worldstore.receipt');
CALL worldstore.adopt('worldstore.crossing');
CALL worldstore.adopt('worldstore.open_transfer');
CALL worldstore.adopt('worldstore.transfers');
