// Package cli is worldctl as a package, so that a game can build a worldctl of
// its own.
//
// A world stores its schema, but of a step written in Go it can store only the
// name. The stock worldctl therefore cannot upcast through such a step. This is
// the whole of a worldctl that can:
//
//	func main() {
//		cli.Main(cli.Config{Schema: game.Schema})
//	}
//
// [Main] is for a process of its own. [Run] runs one command line inside another
// program or a test.
package cli
