-- +goose Up

ALTER TABLE worldstore.family
    -- Raised when an erase starts, and again when the history is clean. What was read in one generation is never stored in another.
    ADD generation    bigint NOT NULL DEFAULT 0,
    -- The plan of an erase that is not finished, since a history that is half erased no longer gives the same one.
    ADD erasure       text,
    -- The lease of the process at work on it. Until then, nothing else copies the family's history.
    ADD erasing_until timestamptz,
    -- The first and the last tick that any erase has changed.
    ADD erased_from   bigint,
    ADD erased_to     bigint;
