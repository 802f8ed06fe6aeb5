-- +goose Up

-- Private: for find_time, the last tick at or before a time, or -1. Bisection spares every commit an index entry.
--
-- It goes by max_time, which never falls. One commit dated more than an hour into the
-- future would raise that for good, so from there on it goes by each commit's own time,
-- and passes over the commits that are in the future.
-- +goose StatementBegin
CREATE FUNCTION worldstore.bisect_time(family_id integer, world_id integer, low bigint, high bigint, wanted timestamptz) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    future timestamptz := CASE WHEN wanted <= now() + interval '1 hour' THEN now() + interval '1 hour' ELSE 'infinity' END;
    best   bigint := -1;
    later  bigint;
    middle bigint;
    probe  worldstore.commit;
BEGIN
    WHILE low <= high LOOP
        middle := low + (high - low) / 2;
        probe := worldstore.find_commit(family_id, world_id, middle);
        IF probe.max_time <= wanted OR probe.max_time > future AND probe.time <= wanted THEN
            best := greatest(best, probe.tick);
            EXIT WHEN middle = high;
            low := middle + 1;
            CONTINUE;
        END IF;
        -- A commit in the future does not say which half to search, so the later one is tried first.
        -- A long range that starts and ends in the future is taken to be so throughout.
        IF probe.time > future AND middle < high
           AND (high - middle <= 64 OR (worldstore.find_commit(family_id, world_id, high)).time <= future) THEN
            later := worldstore.bisect_time(family_id, world_id, middle + 1, high, wanted);
            IF later >= 0 THEN
                RETURN later;
            END IF;
        END IF;
        high := probe.tick - 1;
    END LOOP;
    RETURN best;
END
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE OR REPLACE FUNCTION worldstore.tick_at(world text, "time" timestamptz) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    w      worldstore.world := worldstore.find_world(tick_at.world);
    result bigint := worldstore.find_time(w.family, w.world, w.first_tick, worldstore.check_tick(w, w.head), tick_at."time");
    latest timestamptz := (worldstore.find_commit(w.family, w.world, result)).max_time;
BEGIN
    PERFORM worldstore.check_unmoved(w, NULL, NULL, NULL, NULL);
    IF result < 0 THEN
        RAISE EXCEPTION 'time % is out of range: world % has ticks % to %, from % on', tick_at."time", quote_literal(w.name),
            w.first_tick, w.head, (worldstore.find_commit(w.family, w.world, w.first_tick)).time USING ERRCODE = 'WS422';
    ELSIF latest > tick_at."time" THEN
        RAISE WARNING 'a commit of world % dated %, which is in the future, was passed over: % is taken to mean tick %',
            quote_literal(w.name), latest, tick_at."time", result;
    END IF;
    RETURN result;
END
$$;
-- +goose StatementEnd

-- A table in a publication needs a replica identity before rows can be deleted from it. The
-- other tables have their primary keys. For events, a key would have to be built and would slow
-- every append, so the identity is the whole row, which changes only the catalogue.
--
-- Appends queue behind a request for this lock, so it is given up and tried again while a long
-- query has the table. Each try outlasts the default deadlock_timeout, at which autovacuum gives way.
-- +goose StatementBegin
DO $$
BEGIN
    SET LOCAL lock_timeout = '1200ms';
    LOOP
        BEGIN
            ALTER TABLE worldstore.event REPLICA IDENTITY FULL;
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            PERFORM pg_catalog.pg_sleep(2);
        END;
    END LOOP;
END
$$;
-- +goose StatementEnd
