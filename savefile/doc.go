// Package savefile moves worlds between files and the store.
//
// A recording is JSON Lines, one tick a line: a frame, which is the whole state,
// or a delta, which is a list of events. A save is one frame, and a clip is a
// frame and the deltas after it. A table (CSV, TSV or aligned columns) with one
// row per tick and entity is read as a recording too. Format, compression and
// Unicode encoding are recognised from the content. docs/formats.md has the rules.
//
// By task:
//   - append a file to a world: [Import], or [ImportTo] with an open recorder
//   - write a world or a clip to a file: [Export], [ExportFile]
//   - read a save to merge it: [ReadSave]
//   - read or write lines with no database: [Reader], [Writer], [AppendLine]
//
// Memory does not grow with the length of a recording. JSON is read as it
// arrives. A table is read whole before its first line is given, and a large one
// is sorted in temporary files.
package savefile
