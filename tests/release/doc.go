// Package release checks that what each released format wrote still opens, whole.
// It also upgrades a database beside the first release's worldctl, built from its commit.
//
// A folder of testdata holds one format, and is never changed once released:
//
//   - database.sql.gz is a plain pg_dump, with INSERTs and without psql's own
//     commands. Its world "arena" spans versions and has tags, snapshots, and both
//     compacted ticks and rows. "rematch" is a fork that was recorded packed and
//     projected into tables.
//   - arena.jsonl is the export of "arena".
//   - expected.jsonl gives each world and then its ticks. It was worked out from
//     the inputs, not read back from the store.
//
// In format 1, "arena" also has a restore, and "pruned" is the pruned fork of a
// world that was then dropped.
//
// In format 2, "arena" has packed headers and snapshots that share pages. It was
// thinned, an entity and a text were erased, and its upgrade spawns and renames.
// "east" has a game's shapes, and has sent "arena" one transfer that arrived and
// one that waits. "crowd" is large enough for packed snapshot pages and an index of
// children. There are also a policy, an audit and a token, whose secret is in
// token.txt and opens nothing but this dump.
//
// A release that changes a format adds a folder of the same shape.
package release
