// Package demo is a small deterministic game. Three villagers gather gems and
// fight slimes until a griefer fells their orchard and robs the vault.
//
// The game keeps nothing outside its components, so [Load] at any tick followed
// by [Game.Step] with the recorded inputs gives the recorded ticks again.
// [Recording] is one whole match.
package demo

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/worldstore/worldstore/ecs"
)

// The components of version 1. Coordinates are integers, so that every
// platform computes the same match.
type (
	marker   struct{}
	position struct {
		X int `json:"x"`
		Y int `json:"y"`
	}
	health struct {
		HP int `json:"hp"`
	}
	chest struct {
		Owner string `json:"owner,omitempty"`
	}
	item struct {
		Kind  string `json:"kind"`
		Worth int    `json:"worth"`
	}
	inventory struct {
		Items []string `json:"items"`
	}
	target struct {
		Entity string `json:"entity"`
	}
	// order is both a player's input and, until it is carried out, a component.
	order struct {
		Do     string `json:"do"`
		Target string `json:"target,omitempty"`
	}
)

// world is the id under which resources are kept.
const world = ""

// Game is the running game. It is not safe for concurrent use.
type Game struct {
	state  *ecs.State
	tick   ecs.Tick
	actor  string      // who is answerable for the changes being made
	events []ecs.Event // of the tick under way
	err    error       // the first failure to load or to encode

	tables []interface{ remove(id string) }

	players, slimes, trees  *table[marker]
	positions               *table[position]
	healths                 *table[health]
	chests                  *table[chest]
	items                   *table[item]
	inventories             *table[inventory]
	targets                 *table[target]
	orders                  *table[order]
	parents, teams, weather *table[string]
	gold, spawned           *table[int]
}

// Load resumes the game from a state of version 1. It keeps no hold on state.
func Load(state *ecs.State) (*Game, error) {
	g := &Game{state: state.Clone(), tick: state.Tick}
	g.players = newTable[marker](g, "Player")
	g.slimes = newTable[marker](g, "Slime")
	g.trees = newTable[marker](g, "Tree")
	g.chests = newTable[chest](g, "Chest")
	g.items = newTable[item](g, "Item")
	g.positions = newTable[position](g, "Position")
	g.healths = newTable[health](g, "Health")
	g.inventories = newTable[inventory](g, "Inventory")
	g.targets = newTable[target](g, "Target")
	g.orders = newTable[order](g, "Order")
	g.parents = newTable[string](g, "ChildOf")
	g.teams = newTable[string](g, "Team")
	g.gold = newTable[int](g, "Gold")
	g.weather = newTable[string](g, "Weather")
	g.spawned = newTable[int](g, "Spawned")
	if g.err != nil {
		return nil, fmt.Errorf("load the demo game: %w", g.err)
	}
	return g, nil
}

// State returns a copy of the game's present state.
func (g *Game) State() *ecs.State { return g.state.Clone() }

// Step plays one tick and returns its events. The inputs are an object of
// orders keyed by player, or absent.
func (g *Game) Step(tick ecs.Tick, inputs ecs.Value) ([]ecs.Event, error) {
	orders, err := ecs.Decode[map[string]order](inputs)
	if err != nil {
		return nil, fmt.Errorf("inputs of tick %d: %w", tick, err)
	}
	g.tick, g.state.Tick, g.events = tick, tick, nil
	for _, player := range slices.Sorted(maps.Keys(orders)) {
		g.actor = player
		g.accept(player, orders[player])
	}
	for _, player := range g.orders.ids() {
		g.actor = player
		g.obey(player)
	}
	g.actor = ""
	g.moveSlimes()
	g.nature()
	return g.events, g.err
}

func (g *Game) emit(id, component string, data ecs.Value) {
	if g.state.Set(id, component, data) != data {
		g.events = append(g.events, ecs.Event{Entity: id, Component: component, Data: data, Actor: g.actor})
	}
}

// spawn returns an id that the match has not used yet, such as gem-12.
func (g *Game) spawn(kind string) string {
	n := g.spawned.rows[world] + 1
	g.spawned.set(world, n)
	return fmt.Sprintf("%s-%d", kind, n)
}

func (g *Game) despawn(id string) {
	for _, t := range g.tables {
		t.remove(id)
	}
	// Whoever was after it gives up, and that is not the despawner's doing.
	actor := g.actor
	for _, player := range g.orders.ids() {
		if g.orders.rows[player].Target == id {
			g.actor = player
			g.orders.remove(player)
		}
	}
	g.actor = actor
}

// table holds one component of every entity, and reports changes to the game.
type table[T any] struct {
	game *Game
	name string
	rows map[string]T
}

func newTable[T any](g *Game, name string) *table[T] {
	t := &table[T]{game: g, name: name, rows: map[string]T{}}
	for id := range g.state.All() {
		row, ok, err := ecs.Get[T](g.state, id, name)
		g.err = cmp.Or(g.err, err)
		if ok {
			t.rows[id] = row
		}
	}
	g.tables = append(g.tables, t)
	return t
}

func (t *table[T]) has(id string) bool {
	_, ok := t.rows[id]
	return ok
}

// ids is sorted, because the order of a map would make the game unrepeatable.
func (t *table[T]) ids() []string { return slices.SortedFunc(maps.Keys(t.rows), ecs.CompareIDs) }

func (t *table[T]) set(id string, row T) {
	data, err := ecs.Encode(row)
	t.game.err = errors.Join(t.game.err, err)
	t.rows[id] = row
	t.game.emit(id, t.name, data)
}

func (t *table[T]) remove(id string) {
	delete(t.rows, id)
	t.game.emit(id, t.name, "")
}
