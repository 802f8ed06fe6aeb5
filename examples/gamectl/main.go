// Gamectl is a game's own worldctl: every command, plus the game's Go steps.
package main

import (
	"github.com/worldstore/worldstore/cmd/worldctl/cli"
	"github.com/worldstore/worldstore/examples/gamectl/game"
)

func main() { cli.Main(cli.Config{Name: "gamectl", Schema: game.Schema}) }
