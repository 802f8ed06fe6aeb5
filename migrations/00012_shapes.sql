-- +goose Up

-- The shapes of the types that a game tracked in each version of a world, which
-- package recorder compares with those of the next build.
CREATE TABLE worldstore.shape (
    family  integer NOT NULL,
    world   integer NOT NULL,
    version integer NOT NULL,
    shapes  text    NOT NULL,
    PRIMARY KEY (family, world, version)
);
CALL worldstore.adopt('worldstore.shape');
