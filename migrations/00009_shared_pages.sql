-- Snapshots of format 2, which share the pages that did not change, and the functions that read a state.

-- +goose Up

-- The values of one component for a run of entities, in every snapshot of the family that names the page.
-- With bits, data is a list of shapes, and the values are put together as those of a column_page.
CREATE TABLE worldstore.shared_page (
    family   integer NOT NULL,
    count    integer NOT NULL, -- of its values
    page     bigint  NOT NULL,
    checksum bigint  NOT NULL, -- of the values as text
    size     bigint  NOT NULL,
    slots    integer NOT NULL,
    entities text COLLATE "C" NOT NULL, -- joined by U+001F
    data     text COLLATE "C" NOT NULL, -- likewise
    data_sql text COLLATE "C",
    bits     varbit  NOT NULL, -- empty until compaction packs the page
    PRIMARY KEY (family, page)
);

-- +goose StatementBegin
DO $$
BEGIN
    IF EXISTS (SELECT FROM pg_catalog.pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)) THEN
        ALTER TABLE worldstore.shared_page ALTER entities SET COMPRESSION lz4, ALTER data SET COMPRESSION lz4, ALTER bits SET COMPRESSION lz4;
    END IF;
END
$$;
-- +goose StatementEnd
CALL worldstore.adopt('worldstore.shared_page');

-- A row that names a shared page has no entities or data of its own. Part 0, which the
-- snapshot does not list or count, is its index of children: see ChildOf in Go's package pages.
ALTER TABLE worldstore.snapshot_page ADD shared bigint NOT NULL DEFAULT 0;
CREATE INDEX snapshot_page_shared ON worldstore.snapshot_page (family, shared) WHERE shared <> 0;

-- Private: the values at a tick, of one component or, for NULL, of all.
-- +goose StatementBegin
CREATE FUNCTION worldstore.read_state(w worldstore.world, wanted_tick bigint, wanted_component text)
RETURNS TABLE (entity text, component text, data jsonb, version integer)
LANGUAGE plpgsql STABLE SET jit = off SET enable_seqscan = off SET work_mem = '32MB' AS $$
DECLARE
    family_id  integer := w.family;
    target     worldstore.commit := worldstore.find_commit(family_id, w.world, worldstore.check_tick(w, wanted_tick));
    high       bigint := target.tick;
    reach      bigint := worldstore.find_reach(family_id, w.world, high);
    at_version integer := target.version;
    kind       text COLLATE "C" := worldstore.stored_name(wanted_component);
    source_id  integer;
    low        bigint;
BEGIN
    -- The nearest snapshot that has all its pages.
    SELECT n.world, n.tick INTO source_id, low
    FROM worldstore.span s
    CROSS JOIN LATERAL (
        SELECT n.world, n.tick FROM worldstore.snapshot n
        WHERE n.family = family_id AND n.world = s.source AND n.tick BETWEEN s.from_tick AND least(s.to_tick, high)
          AND n.pages = (SELECT count(*) FROM worldstore.snapshot_page p WHERE p.family = family_id AND p.world = n.world AND p.tick = n.tick AND p.part > 0
                         AND (p.shared = 0 OR EXISTS (SELECT FROM worldstore.shared_page h WHERE h.family = family_id AND h.page = p.shared OFFSET 0)))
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
        SELECT unnest(p.ids) AS entity, p.component, unnest(CASE
            WHEN octet_length(p.bits) > 0 THEN (worldstore.page_values(
                p.bits || B'', worldstore.page_texts(p.data), p.slots, ARRAY(SELECT generate_series(0, p.count - 1))))[1:p.count]
            ELSE string_to_array(p.data, E'\x1f') END) AS data
        FROM (
            SELECT p.component, string_to_array(coalesce(h.entities, p.entities), E'\x1f') AS ids,
                   coalesce(h.data_sql, h.data, p.data_sql, p.data) AS data, h.bits, h.slots, h.count
            FROM worldstore.snapshot_page p
            LEFT JOIN LATERAL (SELECT * FROM worldstore.shared_page h WHERE h.family = family_id AND h.page = p.shared LIMIT 1) h ON true
            WHERE p.family = family_id AND p.world = source_id AND p.tick = low AND p.part > 0 AND (kind IS NULL OR p.component = kind)
        ) p
    ) saved
    FULL JOIN (
        SELECT DISTINCT ON (1, 2) coalesce(e.entity, '') AS entity, e.component, coalesce(e.data, '') AS data
        FROM (
            SELECT e.tick, e.seq, e.entity, e.component, e.data
            FROM worldstore.stored_event e
            WHERE e.format = 1 AND e.name = w.name AND e.family = family_id
              AND e.stored_to > low AND e.stored_to <= reach AND e.stored_from <= high AND e.tick > low AND e.tick <= high
            UNION ALL
            -- A page gives one event for a key, so any tick of its range puts that in order.
            SELECT least(p.to_tick, p.span_to), 0, e.entity, coalesce(p.component, split_part(p.crowd, E'\x1f', width_bucket(e.run, p.runs))), e.data
            FROM worldstore.stored_part p
            CROSS JOIN LATERAL worldstore.page_events(p.bits, p.entities, p.shapes, p.actors, p.from_tick, p.to_tick, p.slots, p.from_run, p.until_run,
                greatest(low + 1, p.span_from), least(high, p.span_to), NULL, NULL, true) e
            WHERE p.name = w.name AND p.family = family_id AND p.to_tick > low AND p.to_tick <= reach AND p.from_tick <= high
              AND (kind IS NULL OR p.component = kind OR kind = ANY (string_to_array(p.crowd, E'\x1f')))
        ) e
        WHERE low < high AND (kind IS NULL OR e.component = kind)
        ORDER BY 1, 2, e.tick DESC, e.seq DESC
    ) later ON later.entity = coalesce(saved.entity, '') AND later.component = saved.component
    WHERE coalesce(later.data, saved.data) <> '';
    PERFORM worldstore.check_unmoved(w, high, reach, source_id, low);
END
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION worldstore.state_at(world text, tick bigint, component text)
RETURNS TABLE (entity text, component text, data jsonb, version integer)
LANGUAGE sql STABLE AS $$
    SELECT * FROM worldstore.read_state(worldstore.find_world(world), tick, state_at.component)
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE OR REPLACE FUNCTION worldstore.state_at(world text, tick bigint)
RETURNS TABLE (entity text, component text, data jsonb, version integer)
LANGUAGE sql STABLE AS $$
    SELECT * FROM worldstore.read_state(worldstore.find_world(world), tick, NULL)
$$;
-- +goose StatementEnd
