package demo

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/worldstore/worldstore/ecs"
)

const (
	// LastTick ends the match, which starts at tick 0.
	LastTick ecs.Tick = 600
	// RaidTick is when the griefer joins.
	RaidTick ecs.Tick = 421
	// Griefer is both the entity and the actor that spoils the match.
	Griefer = "mal"
)

// Schema is the schema file of the game's next build. The match is recorded in
// version 1.
const Schema = `versions:
  - version: 2
    steps:
      - rename_field: {component: Health, from: hp, to: current}
      - default_field: {component: Health, field: max, value: 100}
      - add_component: {component: Mana, value: {current: 20}, with: [Player]}
refs:
  Chest: [.owner]
  Inventory: ['.items[]']
  Order: [.target]
  Target: [.entity]
`

var villagers = []string{"ann", "bob", "cyd"}

// Recording plays the match and returns it as a frame followed by deltas. Ticks
// are a second apart and the last is at end; all else is the same on every call.
func Recording(end time.Time) ([]ecs.Line, error) {
	g, err := village()
	if err != nil {
		return nil, err
	}
	commit := func(tick ecs.Tick) ecs.Commit {
		return ecs.Commit{Tick: tick, Version: 1, Time: end.Add(time.Duration(tick-LastTick) * time.Second)}
	}
	lines := []ecs.Line{{Commit: commit(0), Frame: g.State()}}
	for tick := ecs.Tick(1); tick <= LastTick; tick++ {
		c := commit(tick)
		if orders := g.decide(tick); len(orders) > 0 {
			if c.Inputs, err = ecs.Encode(orders); err != nil {
				return nil, err
			}
		}
		if c.Events, err = g.Step(tick, c.Inputs); err != nil {
			return nil, err
		}
		lines = append(lines, ecs.Line{Commit: c})
	}
	return lines, nil
}

// village is the game at tick 0.
func village() (*Game, error) {
	empty := ecs.NewState(0)
	empty.Version = 1
	g, err := Load(empty)
	if err != nil {
		return nil, err
	}
	addChest := func(id, owner string, at position) {
		g.chests.set(id, chest{owner})
		g.positions.set(id, at)
		g.inventories.set(id, inventory{[]string{}})
	}
	homes := []position{{150, 110}, {820, 130}, {740, 500}}
	for i, player := range villagers {
		g.addPlayer(player, "village", position{homes[i].X + 20, homes[i].Y + 20})
		addChest(player+"-chest", player, homes[i])
	}
	addChest("vault", "", position{mapWidth / 2, mapHeight / 2})
	g.items.set("crown", item{"crown", 500})
	g.give("crown", "vault")

	addTree := func(id string, at position) {
		g.trees.set(id, marker{})
		g.positions.set(id, at)
	}
	for i := range 12 {
		addTree(fmt.Sprint("apple-", i+1), position{130 + i%4*45, 410 + i/4*45})
	}
	// Pines line the north and south edges.
	for i := range 32 {
		id := fmt.Sprint("pine-", i+1)
		addTree(id, position{15 + i/2*60 + scatter(30, id), i%2*(mapHeight-40) + scatter(40, id+"y")})
	}
	for range 4 {
		g.addSlime()
		g.addGem(spot(fmt.Sprint("gem/start/", len(g.items.rows))))
	}
	g.nature()
	return g, g.err
}

// decide stands in for the people at the keyboards.
func (g *Game) decide(tick ecs.Tick) map[string]order {
	orders := map[string]order{}
	for _, player := range villagers {
		if o := g.villagerOrder(player); o.Target != "" && o != g.orders.rows[player] {
			orders[player] = o
		}
	}
	switch {
	case tick == RaidTick:
		orders[Griefer] = order{Do: join}
	case tick > RaidTick && !g.orders.has(Griefer):
		if o := g.grieferOrder(); o.Target != "" {
			orders[Griefer] = o
		}
	}
	return orders
}

func (g *Game) villagerOrder(player string) order {
	const bagSize, tooClose = 3, 30
	if slime, distance := g.nearest(player, g.slimes.ids()); distance < tooClose && g.orders.rows[player].Do != attack {
		return order{attack, slime}
	}
	if g.orders.has(player) {
		return order{}
	}
	if len(g.inventories.rows[player].Items) >= bagSize {
		return order{stash, player + "-chest"}
	}
	if gem, _ := g.nearest(player, g.looseGems()); gem != "" {
		return order{take, gem}
	}
	slime, _ := g.nearest(player, g.slimes.ids())
	return order{attack, slime}
}

// grieferOrder fells the orchard, robs the vault and makes for the woods.
func (g *Game) grieferOrder() order {
	const hideout = "pine-29"
	orchard := slices.DeleteFunc(g.trees.ids(), func(id string) bool { return !strings.HasPrefix(id, "apple-") })
	if tree, _ := g.nearest(Griefer, orchard); tree != "" {
		return order{chop, tree}
	}
	if len(g.inventories.rows["vault"].Items) > 0 {
		return order{rob, "vault"}
	}
	if _, distance := g.nearest(Griefer, []string{hideout}); distance > reach {
		return order{walk, hideout}
	}
	return order{}
}
