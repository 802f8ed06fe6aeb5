// Package eventstore keeps the logs of worlds in PostgreSQL.
//
// A [Store] is a database of named worlds. Each world has one [Writer] at a
// time, which appends commits, and any number of readers, which use a [Log].
// This package stores and returns values as they were written. Games usually
// write through package recorder, which finds what changed, and read through
// package projection, which upcasts and selects.
//
// By task:
//   - connect: migrations.Up, [Open], [New]
//   - append: [Store.OpenWriter], [Writer.Append], [Writer.AppendTx]
//   - read: [Store.Log], [Log.State], [Log.Commits], [Log.History], [Log.Resolve]
//   - keep up: [Log.Wait], [Log.MoveCheckpoint]
//   - go back: [Log.Tag], [Log.Fork], [Log.Rewind]
//   - grow old: [Log.Compact], [Log.Prune], [Log.Drop], [Log.Verify]
//   - grow past one machine: [Distribute]
//
// Nothing here keeps session state or uses named prepared statements, so a
// transaction-mode pooler works, and every read works on a standby.
//
// The strings in a result share larger buffers. A program that keeps a few of
// them for long, out of many reads, should copy them with [strings.Clone].
package eventstore
