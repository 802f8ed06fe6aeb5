// Package game holds the versions of a small game's saved data. The server and
// the game's own worldctl both import it.
package game

import (
	"errors"

	"github.com/worldstore/worldstore/upcast"
)

// Health is a component as versions 2 and later save it.
type Health struct {
	Current int `json:"current"`
	Max     int `json:"max"`
}

// Purse is a component as version 3 saves it. Before, it was a count of coins.
type Purse struct {
	Gold   int `json:"gold"`
	Silver int `json:"silver"`
}

// Schema leads from the first release to this one.
var Schema = must(upcast.New(upcast.Definition{
	Versions: []upcast.Version{
		{Number: 2, Steps: []upcast.Step{
			upcast.RenameField("Health", "hp", "current"),
			upcast.DefaultField("Health", "max", 100),
		}},
		{Number: 3, Steps: []upcast.Step{
			upcast.RenameComponent("Coins", "Purse"),
			upcast.Func("split-coins", "Purse", splitCoins),
			upcast.EntityFunc("bury-the-dead", buryTheDead, "Health"),
		}},
	},
	Refs: map[string][]string{"Inventory": {".items[]"}},
}))

func splitCoins(coins int) (Purse, error) {
	if coins < 0 {
		return Purse{}, errors.New("a debt does not fit in a purse")
	}
	return Purse{Gold: coins / 100, Silver: coins % 100}, nil
}

func buryTheDead(e *upcast.Entity) error {
	health, _, err := upcast.Get[Health](e, "Health")
	if err == nil && health.Current <= 0 {
		e.Despawn()
	}
	return err
}

func must(schema *upcast.Schema, err error) *upcast.Schema {
	if err != nil {
		panic(err)
	}
	return schema
}
