// Package upcasttest lets a game's tests catch a broken migration.
//
// Keep a save from every release in one folder, and call [Golden] on it. Each save
// is carried to the schema's newest version and compared with the golden file
// beside it. [Shapes] fails when a type changes without a version. No database is needed.
package upcasttest
