package game_test

import (
	"flag"
	"testing"

	"github.com/worldstore/worldstore/examples/gamectl/game"
	"github.com/worldstore/worldstore/upcast/upcasttest"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestOldSavesOpen(t *testing.T) {
	upcasttest.Golden(t, game.Schema, "testdata/saves", upcasttest.Options{Update: *update})
}

func TestTypesKeepTheirShapes(t *testing.T) {
	types := upcasttest.Types{"Health": game.Health{}, "Purse": game.Purse{}}
	upcasttest.Shapes(t, game.Schema, "testdata/shapes.json", types, upcasttest.Options{Update: *update})
}
