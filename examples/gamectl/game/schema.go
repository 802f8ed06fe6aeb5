// Package game holds the versions of a small game's saved data. The server and
// the game's own worldctl both import it.
package game

import (
	"errors"
	"fmt"

	"github.com/worldstore/worldstore/upcast"
)

// Health is a component as versions 2 and later save it.
type Health struct {
	Current int `json:"current"`
	Max     int `json:"max"`
}

// Purse is a component as versions 3 and later save it. Before, it was a count of coins.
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
		{Number: 4, Steps: []upcast.Step{
			upcast.SpawnFunc("unpack-bags", unpackBag, "Bag"),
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

func unpackBag(e *upcast.Entity) error {
	bag, _, err := upcast.Get[[]string](e, "Bag")
	for i, name := range bag {
		item := e.Spawn(fmt.Sprint("/", i))
		err = errors.Join(err, item.Set("Item", name), item.Set("ChildOf", e.ID()))
	}
	e.Remove("Bag")
	return err
}

func must(schema *upcast.Schema, err error) *upcast.Schema {
	if err != nil {
		panic(err)
	}
	return schema
}
