-- The public views and functions, and the private ones that they are built on.
-- They raise WS404 for an unknown world and WS422 for a position out of range.
--
-- Functions find (family, world) first and then name them as constants, which
-- lets Citus send each query to one shard. They turn JIT off because compiling
-- costs more than running them, and sequential scans because a plan is cached
-- and may have been made while the tables were small.
--
-- On Citus, internal/citus restates the views worlds and events.

-- +goose Up

CREATE VIEW worldstore.worlds AS
SELECT w.name, w.first_tick AS first, w.head, w.version, p.name AS parent, w.fork_tick
FROM worldstore.world w
LEFT JOIN worldstore.world p ON p.family = w.family AND p.world = w.parent
WHERE w.name IS NOT NULL;

CREATE VIEW worldstore.commits AS
SELECT d.name AS world, c.tick, c.time, c.version, c.kind,
       coalesce(c.inputs_sql, c.inputs)::jsonb AS inputs, coalesce(c.meta_sql, c.meta)::jsonb AS meta
FROM worldstore.directory d
JOIN worldstore.span s ON s.family = d.family AND s.world = d.world
JOIN worldstore.commit c ON c.family = s.family AND c.world = s.source AND c.tick BETWEEN s.from_tick AND s.to_tick;

-- Private: a number as an event page spells it.
CREATE FUNCTION worldstore.page_number(field text) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN octet_length(field) < 4 THEN ascii(field) - 32 ELSE field::bigint END;

-- Private: every event of every world, from rows and from pages, with the range
-- of ticks that it is stored under. The indexes serve it only because each arm
-- joins the directory and the spans itself.
CREATE VIEW worldstore.stored_event AS
SELECT d.name, s.family, s.world, e.tick AS stored_from, e.tick AS stored_to,
       e.tick, e.seq, e.entity, e.component, coalesce(e.data_sql, e.data) COLLATE "C" AS data, e.actor, e.version
FROM worldstore.directory d
JOIN worldstore.span s ON s.family = d.family AND s.world = d.world
JOIN worldstore.event e ON e.family = s.family AND e.world = s.source AND e.tick BETWEEN s.from_tick AND s.to_tick AND e.seq >= 0
UNION ALL
SELECT d.name, s.family, s.world, g.from_tick, g.to_tick,
       g.from_tick + worldstore.page_number(split_part(e.fields, E'\x1f', 4)),
       worldstore.page_number(split_part(e.fields, E'\x1f', 5))::integer,
       nullif(split_part(b.block, E'\x1e', 1), ''), split_part(e.fields, E'\x1f', 2),
       nullif(split_part(e.fields, E'\x1f', 3), ''), nullif(split_part(e.fields, E'\x1f', 1), ''), g.version
FROM worldstore.directory d
JOIN worldstore.span s ON s.family = d.family AND s.world = d.world
JOIN worldstore.segment g ON g.family = s.family AND g.world = s.source AND g.to_tick >= s.from_tick AND g.from_tick <= s.to_tick
JOIN LATERAL (
    -- As a plain join, this may unpack every page of the world before it looks at the segments.
    -- The family is joined again outside so that a constant reaches it, which keeps Citus to one shard.
    SELECT p.family, unnest(string_to_array(coalesce(p.body_sql, p.body), E'\x1d')) AS block
    FROM worldstore.event_page p WHERE p.family = g.family AND p.world = g.world AND p.to_tick = g.to_tick
) b ON b.family = g.family
CROSS JOIN LATERAL unnest((string_to_array(b.block, E'\x1e'))[2:]) AS e (fields)
WHERE g.from_tick >= s.from_tick AND g.to_tick <= s.to_tick
   OR g.from_tick + worldstore.page_number(split_part(e.fields, E'\x1f', 4)) BETWEEN s.from_tick AND s.to_tick;

CREATE VIEW worldstore.events AS
SELECT name AS world, tick, seq, entity, component, data::jsonb AS data, actor, version
FROM worldstore.stored_event;

-- Private: the world of a name.
-- +goose StatementBegin
CREATE FUNCTION worldstore.find_world(world_name text) RETURNS worldstore.world
LANGUAGE plpgsql STABLE AS $$
DECLARE
    entry  worldstore.directory;
    result worldstore.world;
BEGIN
    SELECT * INTO entry FROM worldstore.directory d WHERE d.name = world_name COLLATE "C";
    IF FOUND THEN
        SELECT * INTO result FROM worldstore.world w WHERE w.family = entry.family AND w.world = entry.world AND w.name IS NOT NULL;
    END IF;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'there is no world named %', quote_nullable(world_name) USING ERRCODE = 'WS404';
    END IF;
    RETURN result;
END
$$;
-- +goose StatementEnd

-- Private: the tick itself, if the world has it.
-- +goose StatementBegin
CREATE FUNCTION worldstore.check_tick(w worldstore.world, wanted bigint) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF w.head IS NULL THEN
        RAISE EXCEPTION 'world % has no ticks yet', quote_literal(w.name) USING ERRCODE = 'WS422';
    ELSIF wanted IS NULL OR wanted NOT BETWEEN w.first_tick AND w.head THEN
        RAISE EXCEPTION 'tick % is out of range: world % has ticks % to %', wanted, quote_literal(w.name), w.first_tick, w.head
            USING ERRCODE = 'WS422';
    END IF;
    RETURN wanted;
END
$$;
-- +goose StatementEnd

-- Private: the last commit at or before a tick.
-- +goose StatementBegin
CREATE FUNCTION worldstore.find_commit(family_id integer, world_id integer, wanted bigint) RETURNS worldstore.commit
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
    part   worldstore.span;
    result worldstore.commit;
BEGIN
    FOR part IN SELECT * FROM worldstore.span s
                WHERE s.family = family_id AND s.world = world_id AND s.from_tick <= wanted ORDER BY s.from_tick DESC LOOP
        SELECT * INTO result FROM worldstore.commit c
        WHERE c.family = family_id AND c.world = part.source AND c.tick BETWEEN part.from_tick AND least(part.to_tick, wanted)
        ORDER BY c.tick DESC LIMIT 1;
        EXIT WHEN FOUND;
    END LOOP;
    RETURN result;
END
$$;
-- +goose StatementEnd

-- Private: the last tick at or before a time, or -1. Bisection spares every commit an index entry.
-- +goose StatementBegin
CREATE FUNCTION worldstore.find_time(family_id integer, world_id integer, low bigint, high bigint, wanted timestamptz) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    best   bigint := -1;
    middle bigint;
    probe  worldstore.commit;
BEGIN
    WHILE low <= high LOOP
        middle := low + (high - low) / 2;
        probe := worldstore.find_commit(family_id, world_id, middle);
        IF probe.max_time <= wanted THEN
            best := probe.tick;
            EXIT WHEN middle = high;
            low := middle + 1;
        ELSE
            high := probe.tick - 1;
        END IF;
    END LOOP;
    RETURN best;
END
$$;
-- +goose StatementEnd

-- Private: how far past a tick the segments that hold it, or an earlier one, reach.
-- +goose StatementBegin
CREATE FUNCTION worldstore.find_reach(family_id integer, world_id integer, wanted bigint) RETURNS bigint
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
    RETURN (
        SELECT greatest(wanted, max(g.to_tick))
        FROM worldstore.span s
        CROSS JOIN LATERAL (
            SELECT g.from_tick, g.to_tick FROM worldstore.segment g
            WHERE g.family = family_id AND g.world = s.source AND g.to_tick >= wanted ORDER BY g.to_tick LIMIT 1
        ) g
        WHERE s.family = family_id AND s.world = world_id AND g.from_tick <= least(wanted, s.to_tick));
END
$$;
-- +goose StatementEnd

-- Private: fails if what a function found at its start no longer holds. That can
-- happen only on Citus, where under READ COMMITTED each of its queries sees a later moment.
-- +goose StatementBegin
CREATE FUNCTION worldstore.check_unmoved(w worldstore.world, high bigint, reach bigint, snapshot_source integer, snapshot_tick bigint) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    family_id integer := w.family;
    world_id  integer := w.world;
    later     worldstore.world;
    moved     boolean;
BEGIN
    IF current_setting('citus.version', true) IS NULL OR current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RETURN;
    END IF;
    moved := reach IS NOT NULL AND reach <> worldstore.find_reach(family_id, world_id, high);
    IF snapshot_source IS NOT NULL THEN
        PERFORM FROM worldstore.snapshot n WHERE n.family = family_id AND n.world = snapshot_source AND n.tick = snapshot_tick;
        moved := moved OR NOT FOUND;
    END IF;
    SELECT * INTO later FROM worldstore.world n WHERE n.family = family_id AND n.world = world_id;
    IF moved OR later.name IS DISTINCT FROM w.name OR later.first_tick <> w.first_tick THEN
        RAISE EXCEPTION 'world % was compacted, pruned, rewound or dropped during this query', quote_literal(w.name)
            USING ERRCODE = 'serialization_failure', HINT = 'Run it again, or in a REPEATABLE READ transaction.';
    END IF;
END
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION worldstore.tick_at(world text, "time" timestamptz) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    w      worldstore.world := worldstore.find_world(tick_at.world);
    result bigint := worldstore.find_time(w.family, w.world, w.first_tick, worldstore.check_tick(w, w.head), tick_at."time");
BEGIN
    PERFORM worldstore.check_unmoved(w, NULL, NULL, NULL, NULL);
    IF result < 0 THEN
        RAISE EXCEPTION 'time % is out of range: world % has ticks % to %, from % on', tick_at."time", quote_literal(w.name),
            w.first_tick, w.head, (worldstore.find_commit(w.family, w.world, w.first_tick)).max_time USING ERRCODE = 'WS422';
    END IF;
    RETURN result;
END
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION worldstore.events_between(world text, from_tick bigint, to_tick bigint) RETURNS SETOF worldstore.events
LANGUAGE plpgsql STABLE SET jit = off SET enable_seqscan = off AS $$
DECLARE
    w         worldstore.world := worldstore.find_world(events_between.world);
    family_id integer := w.family;
    world_id  integer := w.world;
    low       bigint := worldstore.check_tick(w, coalesce(from_tick, w.first_tick));
    high      bigint := worldstore.check_tick(w, coalesce(to_tick, w.head));
    reach     bigint := worldstore.find_reach(family_id, world_id, high);
BEGIN
    RETURN QUERY
    SELECT e.name, e.tick, e.seq, e.entity, e.component, e.data::jsonb, e.actor, e.version
    FROM worldstore.stored_event e
    WHERE e.name = w.name AND e.family = family_id
      AND e.stored_to BETWEEN low AND reach AND e.stored_from <= high AND e.tick BETWEEN low AND high
    ORDER BY e.tick, e.seq;
    PERFORM worldstore.check_unmoved(w, high, reach, NULL, NULL);
END
$$;
-- +goose StatementEnd

-- A NULL entity gives the history of the resources.
-- +goose StatementBegin
CREATE FUNCTION worldstore.history(world text, entity text) RETURNS SETOF worldstore.events
LANGUAGE plpgsql STABLE SET jit = off SET enable_seqscan = off AS $$
DECLARE
    w         worldstore.world := worldstore.find_world(history.world);
    family_id integer := w.family;
    id        text COLLATE "C" := translate(history.entity, E'\x1d\x1e\x1f', E'\uFDD1\uFDD2\uFDD3');
    page_id   text COLLATE "C" := coalesce(id, '');
    part      worldstore.span;
BEGIN
    IF id = '' THEN
        RETURN;
    END IF;
    FOR part IN SELECT * FROM worldstore.span s WHERE s.family = family_id AND s.world = w.world ORDER BY s.from_tick LOOP
        RETURN QUERY
        SELECT w.name, h.tick, h.seq, id, h.component, h.data::jsonb, h.actor, h.version
        FROM (
            SELECT e.tick, e.seq, e.component, coalesce(e.data_sql, e.data) AS data, e.actor, e.version
            FROM worldstore.event e
            WHERE e.family = family_id AND e.world = part.source AND e.entity = id
            UNION ALL
            SELECT e.tick, e.seq, e.component, coalesce(e.data_sql, e.data), e.actor, e.version
            FROM worldstore.event e
            WHERE e.family = family_id AND e.world = part.source AND e.entity IS NULL AND id IS NULL
            UNION ALL
            SELECT g.from_tick + worldstore.page_number(split_part(e.fields, E'\x1f', 4)),
                   worldstore.page_number(split_part(e.fields, E'\x1f', 5))::integer,
                   split_part(e.fields, E'\x1f', 2), nullif(split_part(e.fields, E'\x1f', 3), ''),
                   nullif(split_part(e.fields, E'\x1f', 1), ''), g.version
            FROM worldstore.segment g
            CROSS JOIN LATERAL (
                SELECT coalesce(p.body_sql, p.body) AS body FROM worldstore.event_page p
                WHERE p.family = family_id AND p.world = g.world AND p.to_tick = g.to_tick AND p.from_entity <= page_id
                ORDER BY p.from_entity DESC LIMIT 1
            ) p
            CROSS JOIN LATERAL unnest(string_to_array(
                split_part(split_part(p.body, E'\x1d' || page_id || E'\x1e', 2), E'\x1d', 1), E'\x1e')) AS e (fields)
            WHERE g.family = family_id AND g.world = part.source AND g.to_tick >= part.from_tick AND g.from_tick <= part.to_tick
        ) h
        WHERE h.tick BETWEEN part.from_tick AND part.to_tick
        ORDER BY h.tick, h.seq;
    END LOOP;
    PERFORM worldstore.check_unmoved(w, NULL, NULL, NULL, NULL);
END
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION worldstore.state_at(world text, tick bigint)
RETURNS TABLE (entity text, component text, data jsonb, version integer)
LANGUAGE plpgsql STABLE SET jit = off SET enable_seqscan = off SET work_mem = '32MB' AS $$
DECLARE
    w          worldstore.world := worldstore.find_world(state_at.world);
    family_id  integer := w.family;
    target     worldstore.commit := worldstore.find_commit(family_id, w.world, worldstore.check_tick(w, state_at.tick));
    high       bigint := target.tick;
    reach      bigint := worldstore.find_reach(family_id, w.world, high);
    at_version integer := target.version;
    source_id  integer;
    low        bigint;
BEGIN
    -- The nearest snapshot that has all its pages.
    SELECT n.world, n.tick INTO source_id, low
    FROM worldstore.span s
    CROSS JOIN LATERAL (
        SELECT n.world, n.tick FROM worldstore.snapshot n
        WHERE n.family = family_id AND n.world = s.source AND n.tick BETWEEN s.from_tick AND least(s.to_tick, high)
          AND n.pages = (SELECT count(*) FROM worldstore.snapshot_page p WHERE p.family = family_id AND p.world = n.world AND p.tick = n.tick)
        ORDER BY n.tick DESC LIMIT 1
    ) n
    WHERE s.family = family_id AND s.world = w.world
    ORDER BY n.tick DESC LIMIT 1;
    low := coalesce(low, -1);

    -- A full join is never planned as a nested loop, however wrong the estimates are.
    RETURN QUERY
    SELECT nullif(coalesce(later.entity, saved.entity), '') COLLATE "default", coalesce(later.component, saved.component) COLLATE "default",
           coalesce(later.data, saved.data)::jsonb, at_version
    FROM (
        SELECT unnest(string_to_array(p.entities, E'\x1f')) AS entity, p.component,
               unnest(string_to_array(coalesce(p.data_sql, p.data), E'\x1f')) AS data
        FROM worldstore.snapshot_page p
        WHERE p.family = family_id AND p.world = source_id AND p.tick = low
    ) saved
    FULL JOIN (
        SELECT DISTINCT ON (1, 2) coalesce(e.entity, '') AS entity, e.component, coalesce(e.data, '') AS data
        FROM worldstore.stored_event e
        WHERE e.name = w.name AND e.family = family_id AND low < high
          AND e.stored_to > low AND e.stored_to <= reach AND e.stored_from <= high AND e.tick > low AND e.tick <= high
        ORDER BY 1, 2, e.tick DESC, e.seq DESC
    ) later ON later.entity = coalesce(saved.entity, '') AND later.component = saved.component
    WHERE coalesce(later.data, saved.data) <> '';
    PERFORM worldstore.check_unmoved(w, high, reach, source_id, low);
END
$$;
-- +goose StatementEnd

INSERT INTO worldstore.format (current_format, oldest_allowed) VALUES (1, 1);
