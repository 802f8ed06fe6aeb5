// Worldctl records, inspects and restores the worlds in a worldstore database.
// Run "worldctl demo" for a tour, and "worldctl help" for the commands.
package main

import (
	_ "time/tzdata" // for --time-zone, where the system has no zones

	"github.com/worldstore/worldstore/cmd/worldctl/cli"
)

func main() { cli.Main(cli.Config{}) }
