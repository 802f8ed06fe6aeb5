-- Commit headers in pages, and what reads commits from both rows and pages.

-- +goose Up

-- A page holds commits of one version in place of their rows. Pages never overlap, but a commit
-- that is a mark, or has a long or unusual text, stays a row even if a page reaches across it.
--
-- The columns in bits that SQL reads are
--   0     the tick
--   1, 2  the time in microseconds since 1970, and max_time - time
--   3, 4  total_events, and events less the rise of that within the page
--   5     the kind: 0 for tick, 1 for thinned, 2 for inexact
-- Go's package layout describes the others.
CREATE TABLE worldstore.header_page (
    family    integer     NOT NULL,
    world     integer     NOT NULL,
    from_tick bigint      NOT NULL, -- of its first commit
    to_tick   bigint      NOT NULL, -- of its last
    max_time  timestamptz NOT NULL, -- of its first
    checksum  bigint      NOT NULL,
    commits   integer     NOT NULL,
    version   integer     NOT NULL,
    inputs    text        NOT NULL, -- joined by U+001F, up to the last commit that has any
    meta      text        NOT NULL, -- likewise
    bits      varbit      NOT NULL,
    PRIMARY KEY (family, world, from_tick)
);
-- It is partial so that only a query that states the condition can use it, as with events.
CREATE INDEX header_page_by_time ON worldstore.header_page (family, world, max_time, from_tick) WHERE commits > 0;

-- +goose StatementBegin
DO $$
BEGIN
    IF EXISTS (SELECT FROM pg_catalog.pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)) THEN
        ALTER TABLE worldstore.header_page ALTER inputs SET COMPRESSION lz4, ALTER meta SET COMPRESSION lz4, ALTER bits SET COMPRESSION lz4;
    END IF;
END
$$;
-- +goose StatementEnd
CALL worldstore.adopt('worldstore.header_page');

-- Private: a whole column of a header page, from subscript 0. The bits are fetched once, by the concatenation.
-- +goose StatementBegin
CREATE FUNCTION worldstore.header_column(bits varbit, number integer, commits integer) RETURNS bigint[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    RETURN worldstore.page_column(bits || B'', number, ARRAY(SELECT generate_series(0, commits - 1)));
END
$$;
-- +goose StatementEnd

-- Private: a time as a header page holds it. In one piece it would be rounded after the year 2255.
CREATE FUNCTION worldstore.header_time(micros bigint) RETURNS timestamptz
LANGUAGE sql STABLE PARALLEL SAFE
RETURN to_timestamp(micros / 1000000) + micros % 1000000 * interval '1 microsecond';

-- Private: the times of a page, from subscript 1. They do not depend on the time zone.
-- +goose StatementBegin
CREATE FUNCTION worldstore.header_times(bits varbit, commits integer) RETURNS timestamptz[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    RETURN ARRAY(SELECT worldstore.header_time(micros) FROM (SELECT unnest(worldstore.header_column(bits, 1, commits)) AS micros) t);
END
$$;
-- +goose StatementEnd

-- Private: where in a page the last commit at or before each of some ticks is. None may be before the page.
-- +goose StatementBegin
CREATE FUNCTION worldstore.header_places(p worldstore.header_page, wanted bigint[]) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    ticks  bigint[] := CASE WHEN p.to_tick - p.from_tick >= p.commits THEN worldstore.header_column(p.bits, 0, p.commits) END;
    result integer[];
BEGIN
    FOR n IN 1..cardinality(wanted) LOOP
        result[n] := coalesce(width_bucket(wanted[n], ticks) - 1, least(wanted[n], p.to_tick) - p.from_tick);
    END LOOP;
    RETURN result;
END
$$;
-- +goose StatementEnd

-- Private: the last commit at or before a tick. Of a packed one, it gives only
-- the tick, the times, the counts of events and the version.
--
-- Rows are read before pages, so that a commit that is being packed is found even if each query sees a later state.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION worldstore.find_commit(family_id integer, world_id integer, wanted bigint) RETURNS worldstore.commit
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
    part   worldstore.span;
    result worldstore.commit;
    packed worldstore.commit;
    p      worldstore.header_page;
    bits   varbit;
    n      integer;
    micros bigint;
    totals bigint[];
BEGIN
    FOR part IN SELECT * FROM worldstore.span s
                WHERE s.family = family_id AND s.world = world_id AND s.from_tick <= wanted ORDER BY s.from_tick DESC LOOP
        wanted := least(part.to_tick, wanted);
        SELECT * INTO result FROM worldstore.commit c
        WHERE c.family = family_id AND c.world = part.source AND c.tick BETWEEN part.from_tick AND wanted
        ORDER BY c.tick DESC LIMIT 1;
        EXIT WHEN result.tick = wanted;
        SELECT * INTO p FROM worldstore.header_page h
        WHERE h.family = family_id AND h.world = part.source AND h.from_tick <= wanted ORDER BY h.from_tick DESC LIMIT 1;
        IF p.to_tick >= greatest(result.tick, part.from_tick) THEN
            bits := p.bits || B'';
            n := (worldstore.header_places(p, ARRAY[wanted]))[1];
            packed.tick := CASE WHEN p.to_tick - p.from_tick < p.commits THEN p.from_tick + n ELSE (worldstore.page_column(bits, 0, ARRAY[n]))[n] END;
            IF packed.tick >= greatest(result.tick, part.from_tick) THEN
                micros := (worldstore.page_column(bits, 1, ARRAY[n]))[n];
                packed.time := worldstore.header_time(micros);
                packed.max_time := worldstore.header_time(micros + (worldstore.page_column(bits, 2, ARRAY[n]))[n]);
                totals := worldstore.page_column(bits, 3, ARRAY[greatest(n - 1, 0), n]);
                packed.total_events := totals[n];
                packed.events := (worldstore.page_column(bits, 4, ARRAY[n]))[n] + coalesce(totals[n] - totals[n - 1], 0);
                packed.version := p.version;
                RETURN packed;
            END IF;
        END IF;
        EXIT WHEN result.tick IS NOT NULL;
    END LOOP;
    RETURN result;
END
$$;
-- +goose StatementEnd

-- Private: the last tick at or before a time, or -1. Each probe of a packed commit costs
-- several of a row, so the range is first narrowed by the last page that starts early enough.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION worldstore.find_time(family_id integer, world_id integer, low bigint, high bigint, wanted timestamptz) RETURNS bigint
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
    part   worldstore.span;
    p      worldstore.header_page;
    bits   varbit;
    n      integer := 0; -- the last commit of the page that is known to be early enough
    later  integer;      -- the first that is known not to be
    middle integer;
    ticks  bigint[];
BEGIN
    FOR part IN SELECT * FROM worldstore.span s WHERE s.family = family_id AND s.world = world_id ORDER BY s.from_tick DESC LOOP
        SELECT * INTO p FROM worldstore.header_page h
        WHERE h.family = family_id AND h.world = part.source AND h.commits > 0 AND h.max_time <= wanted
          AND h.from_tick BETWEEN greatest(part.from_tick, low) AND least(part.to_tick, high)
        ORDER BY h.max_time DESC, h.from_tick DESC LIMIT 1;
        CONTINUE WHEN NOT FOUND;
        -- A commit in the future makes max_time useless.
        EXIT WHEN (worldstore.find_commit(family_id, world_id, high)).max_time > now() + interval '1 hour';
        bits := p.bits || B'';
        later := p.commits;
        WHILE n + 1 < later LOOP
            middle := (n + later) / 2;
            IF worldstore.header_time((worldstore.page_column(bits, 1, ARRAY[middle]))[middle]
                                      + (worldstore.page_column(bits, 2, ARRAY[middle]))[middle]) <= wanted THEN
                n := middle;
            ELSE
                later := middle;
            END IF;
        END LOOP;
        ticks := worldstore.page_column(bits, 0, ARRAY[n, least(later, p.commits - 1)]);
        low := least(ticks[n], part.to_tick, high);
        IF later < p.commits AND ticks[later] <= part.to_tick THEN
            high := least(high, ticks[later] - 1);
        END IF;
        EXIT;
    END LOOP;
    RETURN worldstore.bisect_time(family_id, world_id, low, high, wanted);
END
$$;
-- +goose StatementEnd

-- Private: for each of some sorted ticks, the time of the last commit at or before it.
-- Those that a page holds are read in one pass over it.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION worldstore.find_times(family_id integer, world_id integer, ticks bigint[]) RETURNS timestamptz[]
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
    result timestamptz[] := '{}';
    i      integer := 1;
    part   worldstore.span;
    p      worldstore.header_page;
    places integer[];
    found_ticks bigint[];
    times  bigint[];
    row_time timestamptz;
    n      integer;
BEGIN
    FOR part IN SELECT * FROM worldstore.span s WHERE s.family = family_id AND s.world = world_id ORDER BY s.from_tick LOOP
        WHILE ticks[i] <= part.to_tick LOOP
            SELECT * INTO p FROM worldstore.header_page h
            WHERE h.family = family_id AND h.world = part.source AND h.from_tick <= ticks[i] ORDER BY h.from_tick DESC LIMIT 1;
            IF (ticks[i] BETWEEN part.from_tick AND p.to_tick) IS NOT TRUE THEN
                result[i] := (worldstore.find_commit(family_id, world_id, ticks[i])).time;
                i := i + 1;
                CONTINUE;
            END IF;
            places := worldstore.header_places(p, ticks[i:width_bucket(least(p.to_tick, part.to_tick), ticks)]);
            found_ticks := worldstore.page_column(p.bits || B'', 0, places);
            times := worldstore.page_column(p.bits || B'', 1, places);
            FOREACH n IN ARRAY places LOOP
                result[i] := worldstore.header_time(times[n]);
                -- A tick that the page lacks may be a row, or come after one.
                IF found_ticks[n] < part.from_tick THEN
                    result[i] := (worldstore.find_commit(family_id, world_id, ticks[i])).time;
                ELSIF found_ticks[n] < ticks[i] THEN
                    -- Citus cannot run a query that is assigned to an element.
                    SELECT c.time INTO row_time FROM worldstore.commit c
                    WHERE c.family = family_id AND c.world = part.source AND c.tick BETWEEN found_ticks[n] AND ticks[i]
                    ORDER BY c.tick DESC LIMIT 1;
                    result[i] := coalesce(row_time, result[i]);
                END IF;
                i := i + 1;
            END LOOP;
        END LOOP;
    END LOOP;
    RETURN result;
END
$$;
-- +goose StatementEnd

-- Private: the commits of a page. It is inlined, but only after Citus has looked at the query, which would refuse these subqueries.
--
-- Each of them runs once, and only when a commit that has passed the query's conditions needs it.
-- The ORDER BY sorts nothing: it keeps them from being pulled up and run for every commit.
-- +goose StatementBegin
CREATE FUNCTION worldstore.page_commits(bits varbit, from_tick bigint, to_tick bigint, commits integer, all_inputs text, all_meta text)
RETURNS TABLE (tick bigint, "time" timestamptz, kind text, inputs text, meta text)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT CASE WHEN to_tick - from_tick < commits THEN from_tick + n ELSE (SELECT worldstore.header_column(bits, 0, commits))[n] END,
           (SELECT worldstore.header_times(bits, commits))[n + 1],
           (ARRAY['tick', 'thinned', 'inexact'])[(SELECT worldstore.header_column(bits, 5, commits))[n] + 1],
           nullif((SELECT string_to_array(all_inputs, E'\x1f'))[n + 1], ''),
           nullif((SELECT string_to_array(all_meta, E'\x1f'))[n + 1], '')
    FROM (SELECT generate_series(0, commits - 1) AS n) places
    ORDER BY from_tick;
END;
-- +goose StatementEnd

-- Private: every commit of every world, from rows and from pages.
CREATE VIEW worldstore.stored_commit AS
SELECT d.name, s.family, c.tick, c.time, c.version, c.kind, coalesce(c.inputs_sql, c.inputs) AS inputs, coalesce(c.meta_sql, c.meta) AS meta
FROM worldstore.directory d
JOIN worldstore.span s ON s.family = d.family AND s.world = d.world
JOIN worldstore.commit c ON c.family = s.family AND c.world = s.source AND c.tick BETWEEN s.from_tick AND s.to_tick
UNION ALL
SELECT d.name, s.family, c.tick, c.time, p.version, c.kind, c.inputs, c.meta
FROM worldstore.directory d
JOIN worldstore.span s ON s.family = d.family AND s.world = d.world
JOIN worldstore.header_page p ON p.family = s.family AND p.world = s.source AND p.from_tick <= s.to_tick AND p.to_tick >= s.from_tick
CROSS JOIN LATERAL worldstore.page_commits(p.bits, p.from_tick, p.to_tick, p.commits, p.inputs, p.meta) c
WHERE c.tick BETWEEN s.from_tick AND s.to_tick;
CALL worldstore.adopt('worldstore.stored_commit');

CREATE OR REPLACE VIEW worldstore.commits AS
SELECT name AS world, tick, time, version, kind, inputs::jsonb AS inputs, meta::jsonb AS meta FROM worldstore.stored_commit;

-- Tables that are sharded already need the form that internal/postgres/citus explains.
-- +goose StatementBegin
DO $$
BEGIN
    IF (SELECT 'security_barrier=true' = ANY (reloptions) FROM pg_catalog.pg_class WHERE oid = 'worldstore.events'::regclass) THEN
        CREATE OR REPLACE VIEW worldstore.commits WITH (security_barrier) AS
        SELECT name AS world, tick, time, version, kind, inputs::jsonb AS inputs, meta::jsonb AS meta
        FROM worldstore.stored_commit JOIN worldstore.family USING (family);
    END IF;
END
$$;
-- +goose StatementEnd
