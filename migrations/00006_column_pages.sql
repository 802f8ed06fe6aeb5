-- Event pages of format 2, and the private functions that take them apart.

-- +goose Up

-- Private: gives a new table or view the grants that the first release's tables
-- have, and shards a table with a family beside them if they are sharded.
-- +goose StatementBegin
CREATE PROCEDURE worldstore.adopt(added regclass)
LANGUAGE plpgsql AS $$
DECLARE
    given record;
BEGIN
    FOR given IN SELECT a.* FROM pg_catalog.pg_class c, pg_catalog.aclexplode(c.relacl) a
                 WHERE c.oid = 'worldstore.event_page'::regclass AND a.grantee <> c.relowner LOOP
        EXECUTE format('GRANT %s ON %s TO %s', given.privilege_type, added,
            CASE given.grantee WHEN 0 THEN 'PUBLIC' ELSE given.grantee::regrole::text END);
    END LOOP;
    IF to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL AND (SELECT relkind = 'r' FROM pg_catalog.pg_class WHERE oid = added)
       AND EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = added AND attname = 'family') THEN
        PERFORM pg_catalog.create_distributed_table(added, 'family', colocate_with => 'worldstore.family')
        FROM (SELECT FROM pg_catalog.pg_dist_partition WHERE logicalrelid = 'worldstore.family'::regclass AND partmethod = 'h') sharded;
    END IF;
END
$$;
-- +goose StatementEnd

ALTER TABLE worldstore.segment
    ADD pages integer NOT NULL DEFAULT 0,     -- its rows in column_page, or 0 if it is of format 1
    ADD quick boolean NOT NULL DEFAULT false; -- packed in haste by a writer, so compaction can shrink it

-- A page holds the events of one component, or of a few rare ones, for a range of
-- entities. The events of one entity and component are a run, oldest first, and
-- a page numbers its runs and its events from 0. Lists are divided by U+001F.
--
-- A shape is a value with U+0001 in place of its first numbers; '' is a removal.
-- A long shape may be an edit of the one before it: see page_texts.
--
-- The columns in bits, which page_column reads, are
--   0     where each run starts, and where the last one ends
--   1, 2  each event's tick - from_tick, and its seq
--   3, 4  its actor, from 1, or 0 for none; its shape, from 0
--   5, 6  the digits and the style of its first number; then 7, 8 and so on
-- A number is digits / 10^(style / 32), with zeros cut from its end until style % 32 decimals are left.
CREATE TABLE worldstore.column_page (
    family       integer   NOT NULL,
    world        integer   NOT NULL,
    to_tick      bigint    NOT NULL,
    from_tick    bigint    NOT NULL, -- this and version repeat the segment's, which spares SQL a join
    checksum     bigint    NOT NULL,
    size         bigint    NOT NULL, -- of its values, spelled out
    version      integer   NOT NULL,
    page         integer   NOT NULL, -- from 0
    runs         integer[] NOT NULL, -- where those of each component start, and where the last one's end
    slots        integer[] NOT NULL, -- the most numbers in a shape of each component
    first_entity text COLLATE "C" NOT NULL,
    last_entity  text COLLATE "C" NOT NULL,
    components   text COLLATE "C" NOT NULL,
    actors       text COLLATE "C" NOT NULL,
    entities     text COLLATE "C" NOT NULL, -- of each run, '' for the resources; this list and the next end with U+001F
    shapes       text COLLATE "C" NOT NULL,
    shapes_sql   text COLLATE "C",
    bits         varbit    NOT NULL,
    PRIMARY KEY (family, world, to_tick, page)
);

-- +goose StatementBegin
DO $$
BEGIN
    IF EXISTS (SELECT FROM pg_catalog.pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)) THEN
        ALTER TABLE worldstore.column_page ALTER actors SET COMPRESSION lz4, ALTER entities SET COMPRESSION lz4,
            ALTER shapes SET COMPRESSION lz4, ALTER bits SET COMPRESSION lz4;
    END IF;
END
$$;
-- +goose StatementEnd
CALL worldstore.adopt('worldstore.column_page');

-- The functions below hand each other the sorted numbers of the events that are
-- wanted, the picks, and spend nothing on the others. They are in PL/pgSQL because
-- an array that it returns can be subscripted in constant time, even one of texts.

-- Private: some values of a column, each at its own subscript. Go's package bitpack describes the blocks.
-- +goose StatementBegin
CREATE FUNCTION worldstore.page_column(bits varbit, number integer, picks integer[]) RETURNS bigint[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    result bigint[];
    next_block integer := 8 * substring(bits, 32 * number + 1, 32)::integer + 1;
    done   integer := 0; -- picks
    stop   integer := 0; -- the block holds the values from start to before stop
    start  integer;
    here   integer;
    header integer;
    width  integer;
    upto   integer;
    i      integer;
    base   bigint;
    step   bigint;
    filled bigint;
BEGIN
    WHILE done < cardinality(picks) LOOP
        i := picks[done + 1];
        WHILE stop <= i LOOP
            here := next_block;
            header := substring(bits, here, 32)::integer;
            stop := stop + (header >> 20 & 4095) + 1;
            next_block := here + 32 + (header >> 1 & 120) + (header << 3 & 120)
                + (((header >> 20 & 4095) + 1 - (header >> 16 & 15)) * (header >> 8 & 255) + 7 & -8);
        END LOOP;
        start := stop - (header >> 20 & 4095) - 1;
        upto := width_bucket(stop - 1, picks);
        width := header >> 1 & 120;
        base := substring(bits, here + 32, width)::bigint << 64 - width >> 64 - width;
        here := here + 32 + width;
        IF header & 983040 = 0 THEN -- order 0
            width := header >> 8 & 255;
            here := here - start * width;
            IF width = 0 AND (filled IS NULL OR filled = base) THEN
                -- Many columns hardly vary, so the first steady value is written to the end at once.
                IF filled IS NULL THEN
                    result[i:picks[cardinality(picks)]] := array_fill(base, ARRAY[picks[cardinality(picks)] - i + 1]);
                    filled := base;
                END IF;
            ELSIF width > 0 AND upto - done > 200 AND picks[upto] - i < upto - done THEN -- a query is slower to start, and then quicker
                result[i:picks[upto]] := ARRAY(
                    SELECT base + substring(bits, generate_series(here + i * width, here + picks[upto] * width, width), width)::bigint);
            ELSE
                FOREACH i IN ARRAY picks[done + 1:upto] LOOP
                    result[i] := base + substring(bits, here + i * width, width)::bigint;
                END LOOP;
            END IF;
        ELSE
            width := header << 3 & 120;
            step := substring(bits, here, width)::bigint << 64 - width >> 64 - width;
            here := here + width - (start + (header >> 16 & 15)) * (header >> 8 & 255);
            width := header >> 8 & 255;
            result[start] := base;
            IF width = 0 THEN
                FOR i IN start + 1..picks[upto] LOOP
                    result[i] := base + step * (i - start);
                END LOOP;
            ELSIF header >> 16 & 15 = 1 THEN
                FOR i IN start + 1..picks[upto] LOOP
                    result[i] := result[i - 1] + (step + substring(bits, here + i * width, width)::bigint);
                END LOOP;
            ELSE
                result[start + 1] := base + step;
                step := 1::bigint << width - 1;
                FOR i IN start + 2..picks[upto] LOOP
                    result[i] := 2 * result[i - 1] - result[i - 2] + (substring(bits, here + i * width, width)::bigint - step);
                END LOOP;
            END IF;
        END IF;
        done := upto;
    END LOOP;
    RETURN result;
END
$$;
-- +goose StatementEnd

-- Private: the texts of a list. One that starts with U+001D is an edit of the one before it,
--   { U+001D bytes to keep U+001D bytes to drop U+001D text to add }
-- after which the rest is kept.
-- +goose StatementBegin
CREATE FUNCTION worldstore.page_texts(list text) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    texts  text[] := string_to_array(list, E'\x1f');
    fields text[];
    pieces bytea[];
    latest bytea;
    here   integer;
BEGIN
    IF strpos(list, E'\x1d') > 0 THEN
        FOR n IN 2..cardinality(texts) LOOP
            IF NOT starts_with(texts[n], E'\x1d') THEN
                latest := NULL;
                CONTINUE;
            END IF;
            latest := coalesce(latest, convert_to(texts[n - 1], 'UTF8'));
            fields := string_to_array(texts[n], E'\x1d');
            pieces := '{}';
            here := 1;
            FOR f IN 2..cardinality(fields) BY 3 LOOP
                pieces[(f + 1) / 3] := substring(latest, here, fields[f]::integer) || convert_to(fields[f + 2], 'UTF8');
                here := here + fields[f]::integer + fields[f + 1]::integer;
            END LOOP;
            latest := (SELECT string_agg(piece, '') FROM unnest(pieces) piece) || substring(latest, here);
            texts[n] := convert_from(latest, 'UTF8');
        END LOOP;
    END IF;
    RETURN texts;
END
$$;
-- +goose StatementEnd

-- Private: the place of a text in a list that ends with a mark, from 1, or a place past its end. This is quicker than dividing the list.
-- +goose StatementBegin
CREATE FUNCTION worldstore.page_find(list text, wanted text) RETURNS integer
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    list := split_part(E'\x1f' || list, E'\x1f' || wanted || E'\x1f', 1);
    RETURN octet_length(list) - octet_length(replace(list, E'\x1f', '')) + 1;
END
$$;
-- +goose StatementEnd

-- Private: the values of the picks, in their order. A number such as 1.50 comes
-- out as 150e-2, which is quicker to spell, and the same to jsonb.
-- +goose StatementBegin
CREATE FUNCTION worldstore.page_values(bits varbit, shapes text[], slots integer, picks integer[]) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    chosen  bigint[] := worldstore.page_column(bits, 4, picks);
    result  text[];
    numbers bigint[]; -- for each pick and slot, digits and how many of them are decimals
    digits  bigint[];
    styles  bigint[];
    usual   bigint;
    shape   bigint;
    piece   text;
    marks   integer;
    i       integer;
    k       integer := 1;
BEGIN
    IF slots = 0 THEN
        FOREACH i IN ARRAY picks LOOP
            result[k] := shapes[chosen[i] + 1];
            k := k + 1;
        END LOOP;
        RETURN result;
    END IF;

    FOR slot IN 1..slots LOOP
        digits := worldstore.page_column(bits, 3 + 2 * slot, picks);
        styles := worldstore.page_column(bits, 4 + 2 * slot, picks);
        IF slot = 1 THEN
            usual := styles[picks[1]];
            numbers := array_fill(usual / 32, ARRAY[2 * slots * cardinality(picks)]);
        END IF;
        k := 2 * (slot - slots) - 1;
        FOREACH i IN ARRAY picks LOOP
            k := k + 2 * slots;
            numbers[k] := digits[i];
            CONTINUE WHEN styles[i] = usual AND (usual < 32 OR digits[i] % 10 <> 0);
            numbers[k + 1] := CASE digits[i] WHEN 0 THEN styles[i] % 32 ELSE styles[i] / 32 END;
            WHILE numbers[k] % 10 = 0 AND numbers[k + 1] > styles[i] % 32 LOOP
                numbers[k] := numbers[k] / 10;
                numbers[k + 1] := numbers[k + 1] - 1;
            END LOOP;
        END LOOP;
    END LOOP;

    -- One call of format spells them all. A shape with fewer numbers is given NULL for the rest.
    k := 0;
    WHILE k < cardinality(picks) LOOP
        shape := chosen[picks[k + 1]];
        i := CASE WHEN k = 0 AND (shape <> ANY (chosen)) IS NOT TRUE THEN cardinality(picks) ELSE k + 1 END; -- picks up to here have the shape
        WHILE chosen[picks[i + 1]] = shape LOOP
            i := i + 1;
        END LOOP;
        piece := shapes[shape + 1];
        marks := octet_length(piece) - octet_length(replace(piece, E'\x01', ''));
        result := result || repeat(replace(replace(piece, '%', '%%'), E'\x01', '%se-%s') || repeat('%s%s', slots - marks) || E'\x1f', i - k);
        FOR unused IN 2 * marks + 1..2 * slots LOOP
            FOR n IN k..i - 1 LOOP
                numbers[2 * slots * n + unused] := NULL;
            END LOOP;
        END LOOP;
        k := i;
    END LOOP;
    result := string_to_array(format(array_to_string(result, ''), VARIADIC numbers), E'\x1f');
    RETURN result;
END
$$;
-- +goose StatementEnd

-- Private: the picks that are by an actor, and whose ticks, counted from the page's
-- first, are from low to high. At high, their seq must be below high_seq. NULL is no
-- condition. Given where the runs start, it goes by ticks alone, and leaves the last pick of each.
-- +goose StatementBegin
CREATE FUNCTION worldstore.page_picks(
    bits varbit, picks integer[], actor integer, low bigint, high bigint, high_seq integer, starts integer[]) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    ticks  bigint[];
    others bigint[];
BEGIN
    IF starts IS NOT NULL AND coalesce(low, high) IS NULL THEN
        RETURN ARRAY(SELECT unnest(starts[2:]) - 1);
    ELSIF starts IS NOT NULL THEN
        ticks := worldstore.page_column(bits, 1, picks) || '{}'::bigint[]; -- which makes it flat, and so quick to slice
        RETURN ARRAY(
            SELECT r.last FROM (
                SELECT r.start, r.start - 1 + width_bucket(coalesce(high, ticks[r.stop - 1]), ticks[r.start:r.stop - 1]) AS last
                FROM (SELECT unnest(starts[:cardinality(starts) - 1]) AS start, unnest(starts[2:]) AS stop) r OFFSET 0
            ) r WHERE r.last >= r.start AND ticks[r.last] >= coalesce(low, 0));
    END IF;
    IF actor IS NOT NULL THEN
        others := worldstore.page_column(bits, 3, picks);
        picks := ARRAY(SELECT i FROM unnest(picks) i WHERE others[i] = actor);
    END IF;
    IF low IS NOT NULL OR high IS NOT NULL THEN
        ticks := worldstore.page_column(bits, 1, picks);
        picks := ARRAY(SELECT i FROM (SELECT unnest(picks) AS i) every WHERE (ticks[i] < low OR ticks[i] > high) IS NOT TRUE);
    END IF;
    IF high_seq IS NOT NULL AND high IS NOT NULL THEN
        others := worldstore.page_column(bits, 2, picks);
        picks := ARRAY(SELECT i FROM unnest(picks) i WHERE ticks[i] < high OR others[i] < high_seq);
    END IF;
    RETURN picks;
END
$$;
-- +goose StatementEnd

-- Private: the events of some runs, chosen as by page_picks. NULL slots are all that the page has. It is
-- inlined, so a column that the query does not use is not unpacked. Each OFFSET
-- makes what is inside it be worked out once, and keeps the arrays out of the query's sorts.
-- +goose StatementBegin
CREATE FUNCTION worldstore.page_events(
    bits varbit, entities text, shapes text, actors text, from_tick bigint, to_tick bigint, slots integer, from_run integer, until_run integer,
    low bigint, high bigint, high_seq integer, wanted_actor integer, latest boolean)
RETURNS TABLE (tick bigint, seq integer, entity text, data text, actor text, run integer)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT from_tick + e.ticks[i], e.seqs[i]::integer, nullif(e.ids[from_run + width_bucket(i, e.starts)], ''),
           nullif(e.texts[CASE WHEN e.dense THEN i - e.picks[1] + 1 ELSE width_bucket(i, e.picks) END], ''), e.names[e.credits[i]],
           from_run + width_bucket(i, e.starts) - 1
    FROM (
        SELECT unpacked.*, unnest(unpacked.picks) AS i
        FROM (
            SELECT p.starts, p.picks, p.picks[cardinality(p.picks)] - p.picks[1] < cardinality(p.picks) AS dense,
                   worldstore.page_column(p.body, 1, p.picks) AS ticks, worldstore.page_column(p.body, 2, p.picks) AS seqs,
                   worldstore.page_texts(entities) AS ids,
                   worldstore.page_values(p.body, worldstore.page_texts(shapes), coalesce(slots, (substring(p.body, 1, 32)::integer / 4 - 5) / 2), p.picks) AS texts,
                   worldstore.page_texts(nullif(actors, '')) AS names,
                   CASE WHEN actors <> '' THEN worldstore.page_column(p.body, 3, p.picks) END AS credits
            FROM (
                SELECT r.body, r.starts, (worldstore.page_picks(
                    r.body, ARRAY(SELECT generate_series(r.starts[1], r.starts[cardinality(r.starts)] - 1)), wanted_actor,
                    CASE WHEN low > from_tick THEN low - from_tick END,
                    CASE WHEN high < to_tick OR high = to_tick AND high_seq IS NOT NULL THEN high - from_tick END,
                    high_seq, CASE WHEN latest THEN r.starts END))[:] AS picks
                FROM (
                    SELECT b.body, (worldstore.page_column(b.body, 0, ARRAY(SELECT generate_series(from_run, until_run))))[from_run:until_run]::integer[] AS starts
                    FROM (SELECT bits || B'' AS body OFFSET 0) b
                    OFFSET 0
                ) r
                OFFSET 0
            ) p
            WHERE p.picks <> '{}'
            OFFSET 0
        ) unpacked
    ) e
    OFFSET 0;
END;
-- +goose StatementEnd

-- Private: each component of each page of format 2, in each world that reads it. A page that has only a
-- few events of each is quicker to unpack whole. It is one part, with no component, and its list as crowd.
CREATE VIEW worldstore.stored_part AS
SELECT d.name, s.family, s.world, s.from_tick AS span_from, s.to_tick AS span_to, p.from_tick, p.to_tick, p.version,
       c.component, CASE WHEN c.component IS NULL THEN p.components END AS crowd, p.runs,
       p.runs[c.n] AS from_run, p.runs[CASE WHEN c.component IS NULL THEN cardinality(p.runs) ELSE c.n + 1 END] AS until_run,
       CASE WHEN c.component IS NOT NULL THEN p.slots[c.n] END AS slots,
       p.bits, p.entities, coalesce(p.shapes_sql, p.shapes) AS shapes, p.actors
FROM worldstore.directory d
JOIN worldstore.span s ON s.family = d.family AND s.world = d.world
JOIN worldstore.column_page p ON p.family = s.family AND p.world = s.source AND p.to_tick >= s.from_tick AND p.from_tick <= s.to_tick
CROSS JOIN LATERAL unnest(CASE
    WHEN cardinality(p.slots) > 1 AND p.runs[cardinality(p.runs)] < 16 * cardinality(p.slots) AND p.size < 512 * cardinality(p.slots) AND 16 >= ALL (p.slots)
    THEN '{NULL}' ELSE string_to_array(p.components, E'\x1f') END) WITH ORDINALITY AS c (component, n);
CALL worldstore.adopt('worldstore.stored_part');

-- Private: every event of every world, from rows and from pages, with the range
-- of ticks that it is stored under. The indexes serve it only because each arm
-- joins the directory and the spans itself.
CREATE OR REPLACE VIEW worldstore.stored_event AS
SELECT d.name, s.family, s.world, e.tick AS stored_from, e.tick AS stored_to,
       e.tick, e.seq, e.entity, e.component, coalesce(e.data_sql, e.data) COLLATE "C" AS data, e.actor, e.version, 1 AS format
FROM worldstore.directory d
JOIN worldstore.span s ON s.family = d.family AND s.world = d.world
JOIN worldstore.event e ON e.family = s.family AND e.world = s.source AND e.tick BETWEEN s.from_tick AND s.to_tick AND e.seq >= 0
UNION ALL
SELECT d.name, s.family, s.world, g.from_tick, g.to_tick,
       g.from_tick + worldstore.page_number(split_part(e.fields, E'\x1f', 4)),
       worldstore.page_number(split_part(e.fields, E'\x1f', 5))::integer,
       nullif(split_part(b.block, E'\x1e', 1), ''), split_part(e.fields, E'\x1f', 2),
       nullif(split_part(e.fields, E'\x1f', 3), ''), nullif(split_part(e.fields, E'\x1f', 1), ''), g.version, 1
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
WHERE g.pages = 0 AND (g.from_tick >= s.from_tick AND g.to_tick <= s.to_tick
   OR g.from_tick + worldstore.page_number(split_part(e.fields, E'\x1f', 4)) BETWEEN s.from_tick AND s.to_tick)
UNION ALL
SELECT p.name, p.family, p.world, p.from_tick, p.to_tick, e.tick, e.seq, e.entity, p.component, e.data, e.actor, p.version, 2
FROM worldstore.stored_part p
CROSS JOIN LATERAL worldstore.page_events(p.bits, p.entities, p.shapes, p.actors, p.from_tick, p.to_tick, p.slots, p.from_run, p.until_run,
    p.span_from, p.span_to, NULL, NULL, false) e
WHERE p.component IS NOT NULL
UNION ALL
-- These are apart so that a condition on the component reaches the parts above before they are unpacked.
SELECT p.name, p.family, p.world, p.from_tick, p.to_tick, e.tick, e.seq, e.entity,
       split_part(p.crowd, E'\x1f', width_bucket(e.run, p.runs)), e.data, e.actor, p.version, 2
FROM worldstore.stored_part p
CROSS JOIN LATERAL worldstore.page_events(p.bits, p.entities, p.shapes, p.actors, p.from_tick, p.to_tick, p.slots, p.from_run, p.until_run,
    p.span_from, p.span_to, NULL, NULL, false) e
WHERE p.component IS NULL;
