// Package release checks that what each released format wrote still opens, whole.
// It also upgrades a database beside the first release's worldctl, built from its commit.
//
// A folder of testdata holds one format, and is never changed once released:
//
//   - database.sql.gz is a plain pg_dump, with INSERTs and without psql's own
//     commands. Its world "arena" spans three versions and has tags, snapshots, a
//     restore, and both compacted ticks and rows. "rematch" is a fork that was
//     recorded packed and projected into tables. "pruned" is the pruned fork of a
//     world that was then dropped.
//   - arena.jsonl is the export of that world.
//   - expected.jsonl gives each world and then its ticks. It was worked out from
//     the inputs, not read back from the store.
//
// A release that changes a format adds a folder of the same shape.
package release
