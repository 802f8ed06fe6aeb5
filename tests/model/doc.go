// Package model tests the whole library, through its public API and its public
// SQL, against a naive in-memory model that shares no logic with it.
//
// A seed makes a script of operations, some of them invalid. Each is applied to
// both, while other goroutines read, and then both are asked the same questions.
// A failing script is shrunk and printed; saved in testdata, it runs ever after.
//
//	go test ./tests/model                      # a few fixed seeds, and testdata
//	go test ./tests/model -model.for 10m       # fresh seeds, longer scripts, larger worlds
//	go test ./tests/model -model.seed 1234     # one of those again
package model
