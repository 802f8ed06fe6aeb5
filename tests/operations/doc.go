// Package operations tests worldstore on the set-ups that operators run: a
// standby, a pooler, a restored dump, a restricted role, a server without lz4,
// and Citus.
package operations
