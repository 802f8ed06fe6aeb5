-- The public functions over pages of both formats.
--
-- A function in PL/pgSQL makes all its rows before it returns one. So those that
-- should stream are in SQL, which is inlined: they walk through the range a window
-- at a time, and a LIMIT stops the walk. They name no table, since Citus would not
-- see it; each window is read by a private function, as in 00002.

-- +goose Up

-- Private: a name as it is stored.
CREATE FUNCTION worldstore.stored_name(name text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN translate(name, E'\x1d\x1e\x1f', E'\uFDD1\uFDD2\uFDD3');

-- Private: for each of some sorted ticks, the time of the last commit at or before it.
-- +goose StatementBegin
CREATE FUNCTION worldstore.find_times(family_id integer, world_id integer, ticks bigint[]) RETURNS timestamptz[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT (worldstore.find_commit(family_id, world_id, tick)).time FROM unnest(ticks) tick);
END
$$;
-- +goose StatementEnd

-- Private: the events from low to high, in no order. At high, their seq must be below
-- high_seq. NULL is no condition, and the entity '' stands for the resources.
-- +goose StatementBegin
CREATE FUNCTION worldstore.read_events(
    w worldstore.world, low bigint, high bigint, high_seq integer, wanted_component text, wanted_entity text, wanted_actor text)
RETURNS SETOF worldstore.events
LANGUAGE plpgsql STABLE SET jit = off SET enable_seqscan = off AS $$
DECLARE
    family_id integer := w.family;
    reach     bigint := worldstore.find_reach(family_id, w.world, high);
    kind      text COLLATE "C" := worldstore.stored_name(wanted_component);
    id        text COLLATE "C" := worldstore.stored_name(wanted_entity);
    who       text COLLATE "C" := worldstore.stored_name(wanted_actor);
    part      worldstore.span;
BEGIN
    IF id IS NULL THEN
        RETURN QUERY
        SELECT e.name, e.tick, e.seq, e.entity, e.component, e.data::jsonb, e.actor, e.version
        FROM worldstore.stored_event e
        WHERE e.format = 1 AND e.name = w.name AND e.family = family_id
          AND e.stored_to BETWEEN low AND reach AND e.stored_from <= high AND e.tick BETWEEN low AND high
          AND (high_seq IS NULL OR e.tick < high OR e.seq < high_seq)
          AND (kind IS NULL OR e.component = kind) AND (who IS NULL OR e.actor = who);
        RETURN QUERY
        SELECT p.name, e.tick, e.seq, e.entity, c.component, e.data::jsonb, e.actor, p.version
        FROM worldstore.stored_part p
        CROSS JOIN LATERAL worldstore.page_events(p.bits, p.entities, p.shapes, p.actors, p.from_tick, p.to_tick, p.slots, p.from_run, p.until_run,
            greatest(low, p.span_from), least(high, p.span_to), CASE WHEN high <= p.span_to THEN high_seq END,
            CASE WHEN who IS NOT NULL THEN array_position(string_to_array(p.actors, E'\x1f'), who) END, false) e
        CROSS JOIN LATERAL (SELECT coalesce(p.component, split_part(p.crowd, E'\x1f', width_bucket(e.run, p.runs)))) c (component)
        WHERE p.name = w.name AND p.family = family_id AND p.to_tick BETWEEN low AND reach AND p.from_tick <= high
          AND (kind IS NULL OR p.component = kind OR kind = ANY (string_to_array(p.crowd, E'\x1f'))) AND (kind IS NULL OR c.component = kind)
          AND (who IS NULL OR who = ANY (string_to_array(p.actors, E'\x1f')));
    END IF;

    FOR part IN SELECT s.family, s.world, s.source, greatest(low, s.from_tick), least(high, s.to_tick) FROM worldstore.span s
                WHERE id IS NOT NULL AND s.family = family_id AND s.world = w.world AND s.to_tick >= low AND s.from_tick <= high LOOP
        RETURN QUERY
        SELECT w.name, h.tick, h.seq, nullif(id, ''), h.component, h.data::jsonb, h.actor, h.version
        FROM (
            SELECT e.tick, e.seq, e.component, coalesce(e.data_sql, e.data) AS data, e.actor, e.version
            FROM worldstore.event e
            WHERE e.family = family_id AND e.world = part.source AND e.entity = id
              AND e.tick >> 10 BETWEEN part.from_tick >> 10 AND part.to_tick >> 10
            UNION ALL
            SELECT e.tick, e.seq, e.component, coalesce(e.data_sql, e.data), e.actor, e.version
            FROM worldstore.event e
            WHERE e.family = family_id AND e.world = part.source AND e.entity IS NULL AND id = ''
              AND e.tick >> 10 BETWEEN part.from_tick >> 10 AND part.to_tick >> 10
            UNION ALL
            SELECT g.from_tick + worldstore.page_number(split_part(e.fields, E'\x1f', 4)),
                   worldstore.page_number(split_part(e.fields, E'\x1f', 5))::integer,
                   split_part(e.fields, E'\x1f', 2), nullif(split_part(e.fields, E'\x1f', 3), ''),
                   nullif(split_part(e.fields, E'\x1f', 1), ''), g.version
            FROM worldstore.segment g
            CROSS JOIN LATERAL (
                SELECT coalesce(p.body_sql, p.body) AS body FROM worldstore.event_page p
                WHERE p.family = family_id AND p.world = g.world AND p.to_tick = g.to_tick AND p.from_entity <= id
                ORDER BY p.from_entity DESC LIMIT 1
            ) p
            CROSS JOIN LATERAL unnest(string_to_array(
                split_part(split_part(p.body, E'\x1d' || id || E'\x1e', 2), E'\x1d', 1), E'\x1e')) AS e (fields)
            WHERE g.family = family_id AND g.world = part.source AND g.to_tick BETWEEN part.from_tick AND reach AND g.from_tick <= part.to_tick
              AND g.pages = 0
            UNION ALL
            SELECT e.tick, e.seq, p.component, e.data, e.actor, p.version
            FROM (
                SELECT p.*, p.slots[width_bucket(p.run - 1, p.runs)] AS own_slots,
                       split_part(p.components, E'\x1f', width_bucket(p.run - 1, p.runs)) AS component
                FROM (
                    SELECT p.bits, coalesce(p.shapes_sql, p.shapes) AS shapes, p.actors, p.from_tick, p.to_tick, p.version, p.components, p.runs, p.slots,
                           unnest(CASE WHEN cardinality(p.slots) > 1 THEN array_positions(string_to_array(p.entities, E'\x1f'), id)
                                       ELSE ARRAY[worldstore.page_find(p.entities, id)] END) AS run
                    FROM worldstore.column_page p
                    WHERE p.family = family_id AND p.world = part.source AND p.to_tick BETWEEN part.from_tick AND reach AND p.from_tick <= part.to_tick
                      AND id BETWEEN p.first_entity AND p.last_entity
                ) p
                WHERE p.run <= p.runs[cardinality(p.runs)] -- the list ends with a mark, and so with an empty id
            ) p
            CROSS JOIN LATERAL worldstore.page_events(p.bits, NULL, p.shapes, p.actors, p.from_tick, p.to_tick, p.own_slots, p.run - 1, p.run,
                part.from_tick, part.to_tick, NULL, NULL, false) e
        ) h
        WHERE h.tick BETWEEN part.from_tick AND part.to_tick AND (high_seq IS NULL OR h.tick < high OR h.seq < high_seq)
          AND (kind IS NULL OR h.component = kind) AND (who IS NULL OR h.actor = who);
    END LOOP;
    PERFORM worldstore.check_unmoved(w, high, reach, NULL, NULL);
END
$$;
-- +goose StatementEnd

-- Private: where to end a window that starts at low and should hold about that many events,
-- or NULL if the rest of the range is not much more.
-- +goose StatementBegin
CREATE FUNCTION worldstore.find_window(w worldstore.world, low bigint, high bigint, events integer) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    opening worldstore.commit := worldstore.find_commit(w.family, w.world, low);
    earlier bigint := opening.total_events - CASE WHEN opening.tick = low THEN opening.events ELSE 0 END;
    rest    bigint := (worldstore.find_commit(w.family, w.world, high)).total_events - earlier;
    ticks   bigint;
BEGIN
    IF (rest > events + 16384) IS NOT TRUE THEN
        RETURN NULL;
    END IF;
    ticks := div((high - low)::numeric * events, rest);
    WHILE ticks > 0 AND (worldstore.find_commit(w.family, w.world, low + ticks)).total_events - earlier > 2 * events LOOP
        ticks := ticks / 4;
    END LOOP;
    -- A large window takes the rest of its last segment, whose pages would otherwise be opened twice.
    RETURN CASE WHEN events < 65536 THEN low + ticks ELSE least(worldstore.find_reach(w.family, w.world, low + ticks), high) END;
END
$$;
-- +goose StatementEnd

-- Private: windows that cover a range, in order, small at first. One starts at the event (low, low_seq)
-- and ends before (high, high_seq), or with all of high. The first may end inside a tick, as a world's first is huge.
-- +goose StatementBegin
CREATE FUNCTION worldstore.windows(w worldstore.world, from_tick bigint, to_tick bigint)
RETURNS TABLE (low bigint, low_seq integer, high bigint, high_seq integer)
LANGUAGE sql STABLE AS $$
    WITH RECURSIVE walk (low, low_seq, high, high_seq, events) AS (
        SELECT from_tick, 0, coalesce(ending, to_tick), CASE WHEN ending IS NOT NULL THEN 1024 END, 1024
        FROM worldstore.find_window(w, from_tick, to_tick, 1024) ending
        WHERE from_tick <= to_tick
        UNION ALL
        SELECT later.low, later.low_seq, coalesce(worldstore.find_window(w, later.low, to_tick, later.events), to_tick), NULL, later.events
        FROM (SELECT high + (high_seq IS NULL)::integer AS low, coalesce(high_seq, 0) AS low_seq, least(16 * events, 131072) AS events
              FROM walk WHERE high < to_tick OR high_seq IS NOT NULL) later
    )
    SELECT low, low_seq, high, high_seq FROM walk
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE OR REPLACE FUNCTION worldstore.events_between(world text, from_tick bigint, to_tick bigint) RETURNS SETOF worldstore.events
LANGUAGE sql STABLE AS $$
    SELECT e.*
    FROM (
        SELECT w, worldstore.check_tick(w, coalesce(from_tick, w.first_tick)) AS low, worldstore.check_tick(w, coalesce(to_tick, w.head)) AS high
        FROM worldstore.find_world(events_between.world) w OFFSET 0
    ) r
    CROSS JOIN LATERAL worldstore.windows(r.w, r.low, r.high) n
    CROSS JOIN LATERAL (
        SELECT * FROM worldstore.read_events(r.w, n.low, n.high, n.high_seq, NULL, NULL, NULL) e
        WHERE e.tick > n.low OR e.seq >= n.low_seq ORDER BY e.tick, e.seq
    ) e
    OFFSET 0
$$;
-- +goose StatementEnd

-- A NULL entity gives the history of the resources.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION worldstore.history(world text, entity text) RETURNS SETOF worldstore.events
LANGUAGE plpgsql STABLE AS $$
DECLARE
    w worldstore.world := worldstore.find_world(history.world);
BEGIN
    RETURN QUERY
    SELECT * FROM worldstore.read_events(w, 0, 9223372036854775807, NULL, NULL, coalesce(history.entity, ''), NULL) e
    WHERE history.entity IS DISTINCT FROM '' ORDER BY e.tick, e.seq;
END
$$;
-- +goose StatementEnd

-- Private: the ticks of a world that are within some bounds, of which any may be NULL.
-- +goose StatementBegin
CREATE FUNCTION worldstore.clamp(world_name text, from_tick bigint, to_tick bigint, since timestamptz, until timestamptz,
    OUT w worldstore.world, OUT low bigint, OUT high bigint)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    w := worldstore.find_world(world_name);
    low := greatest(from_tick, w.first_tick, 0);
    high := least(to_tick, coalesce(w.head, -1));
    IF until IS NOT NULL AND low <= high THEN
        high := least(high, worldstore.find_time(w.family, w.world, w.first_tick, w.head, until));
    END IF;
    IF since IS NOT NULL AND low <= high THEN
        low := greatest(low, least(worldstore.find_time(w.family, w.world, w.first_tick, w.head, since - interval '1 microsecond'), high - 1) + 1);
    END IF;
END
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION worldstore.changes(
    world text, component text DEFAULT NULL, entity text DEFAULT NULL, actor text DEFAULT NULL,
    from_tick bigint DEFAULT NULL, to_tick bigint DEFAULT NULL, since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL)
RETURNS TABLE (world text, tick bigint, seq integer, entity text, component text, data jsonb, actor text, version integer, "time" timestamptz)
LANGUAGE sql STABLE AS $$
    SELECT e.*
    FROM worldstore.clamp(changes.world, from_tick, to_tick, since, until) r
    CROSS JOIN LATERAL worldstore.windows(r.w, r.low, r.high) n
    CROSS JOIN LATERAL (
        WITH chosen AS (
            SELECT * FROM worldstore.read_events(r.w, n.low, n.high, n.high_seq, changes.component, changes.entity, changes.actor) e
            WHERE e.tick > n.low OR e.seq >= n.low_seq
        ), dated AS MATERIALIZED (
            SELECT t.ticks, worldstore.find_times((r.w).family, (r.w).world, t.ticks) AS times
            FROM (SELECT array_agg(DISTINCT tick ORDER BY tick) AS ticks FROM chosen) t
        )
        SELECT chosen.*, (SELECT times FROM dated)[width_bucket(chosen.tick, (SELECT ticks FROM dated))] AS time FROM chosen
    ) e
    WHERE (since IS NULL OR e.time >= since) AND (until IS NULL OR e.time <= until)
    OFFSET 0
$$;
-- +goose StatementEnd

-- Private: how many samples to take at once from low on: at most that many, and few enough
-- that folding the events between them costs less than loading each state.
-- +goose StatementBegin
CREATE FUNCTION worldstore.count_samples(w worldstore.world, component text, step bigint, low bigint, high bigint, most integer) RETURNS integer
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF component IS NULL OR (step > 0) IS NOT TRUE THEN
        RAISE EXCEPTION 'series needs a component, and a step of 1 or more ticks' USING ERRCODE = 'invalid_parameter_value';
    END IF;
    RETURN CASE WHEN low > high THEN 0 WHEN most = 1 THEN 1
                ELSE least(most - 1, (coalesce(worldstore.find_window(w, low, high, 1 << 19), high) - low) / step) + 1 END;
END
$$;
-- +goose StatementEnd

-- Private: a component's values at some ticks that are a step apart.
-- +goose StatementBegin
CREATE FUNCTION worldstore.read_samples(w worldstore.world, wanted_component text, step bigint, low bigint, samples integer)
RETURNS TABLE (tick bigint, "time" timestamptz, entity text, data jsonb)
LANGUAGE plpgsql STABLE SET jit = off AS $$
DECLARE
    high  bigint := low + (samples - 1) * step;
    times timestamptz[] := worldstore.find_times(w.family, w.world, ARRAY(SELECT generate_series(low, high, step)));
BEGIN
    RETURN QUERY
    SELECT low + n * step, times[n + 1], held.entity COLLATE "default", held.data
    FROM (
        -- Each value is shown from the sample at or after it, until the one that shows the next.
        SELECT e.entity, e.data, e.sample, lead(e.sample, 1, samples) OVER (PARTITION BY e.entity ORDER BY e.tick, e.seq) AS until_sample
        FROM (
            SELECT low AS tick, 0 AS seq, s.entity COLLATE "C", s.data, 0 AS sample FROM worldstore.read_state(w, low, wanted_component) s
            UNION ALL
            SELECT c.tick, c.seq, c.entity, c.data, ((c.tick - low - 1) / step + 1)::integer
            FROM worldstore.read_events(w, low, high, NULL, wanted_component, NULL, NULL) c WHERE low < high AND c.tick > low
        ) e
    ) held
    CROSS JOIN LATERAL generate_series(held.sample, held.until_sample - 1) n
    WHERE held.data IS NOT NULL AND held.sample < held.until_sample
    ORDER BY n, held.entity;
END
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION worldstore.series(world text, component text, step bigint, from_tick bigint DEFAULT NULL, to_tick bigint DEFAULT NULL)
RETURNS TABLE (tick bigint, "time" timestamptz, entity text, data jsonb)
LANGUAGE sql STABLE AS $$
    WITH RECURSIVE walk (w, low, high, samples, most) AS (
        SELECT r.w, r.low, r.high, worldstore.count_samples(r.w, component, step, r.low, r.high, 1), 16
        FROM worldstore.clamp(world, from_tick, to_tick, NULL, NULL) r
        UNION ALL
        SELECT w, low + samples * step, high, worldstore.count_samples(w, component, step, low + samples * step, high, most), 256
        FROM walk WHERE low <= high AND (high - low) / step >= samples
    )
    SELECT s.* FROM (SELECT * FROM walk WHERE samples > 0 OFFSET 0) n
    CROSS JOIN LATERAL worldstore.read_samples(n.w, component, step, n.low, n.samples) s
    OFFSET 0
$$;
-- +goose StatementEnd
