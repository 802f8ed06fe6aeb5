// Package ecs is the vocabulary of worldstore. It touches no database.
//
// A world is a set of entities, each known by an id and made of named JSON
// values, its components. An entity exists while it has at least one. The
// world's own components are its resources, and belong to the empty id "".
// History is a sequence of [Commit] values, one a [Tick], each a list of
// [Event] values; the [State] at a tick is the last value that every component
// of every entity was given.
//
// By task:
//   - read a component as a Go type: [Get], [Decode]
//   - make a value: [Encode], [ParseValue]
//   - fold and compare states: [State.Apply], [Diff], [State.Hash]
//   - name a moment or a part of a world: [Position], [Selection]
//
// Values keep the key order and the digits that they were written with. Compare
// them with [Value.Equal], since == compares their spelling.
package ecs
