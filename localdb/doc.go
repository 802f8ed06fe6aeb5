// Package localdb runs a private, persistent PostgreSQL server, so that a tool,
// a game or a test needs no database to be set up first.
//
//   - [Resolve] picks the database as worldctl does: a given URL, else
//     WORLDSTORE_URL, else the private server.
//   - [Start] returns the URL of the private server, created, started and
//     migrated as needed.
//   - [Status] and [Stop] look after it.
//
// The server is a real PostgreSQL, run from installed programs or else from a
// downloaded, checksum-pinned build. It listens only on a Unix socket in a
// private folder. It outlives the program that started it, and any number of
// processes may share it. Nothing in this package ever erases its data.
//
// PostgreSQL refuses to run as root, so for root the server runs as the account
// "postgres", or else "nobody".
package localdb
