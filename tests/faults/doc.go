// Package faults records two games, in rows and packed, beside every other
// operation, each in a process of its own. Meanwhile it kills and pauses those
// processes, cuts their connections, holds locks and restarts PostgreSQL.
//
// A game's state is a function of its tick, so every process can check all that
// it reads. After each fault, and during those that leave the database usable,
// both games must make new ticks durable.
//
//	go test ./tests/faults                                          # each kind of fault once
//	go test ./tests/faults -v -timeout 1h -faults 1000 -faults.seed 7
//
// The seed fixes the order of the faults and their victims, but not what a victim
// is doing at that moment. The suite needs Unix signals.
//
// To add an operation, add a file like compact_test.go. To add a fault, add a row
// to the table in kinds_test.go.
package faults
