package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder"
)

// The realm is a road. West has the cells below 0, and east the rest.
const (
	east, west = "east", "west"

	chunkCells, zoneChunks = 4, 4
	zoneCells              = chunkCells * zoneChunks
	players                = 24 // in all; half start in each zone
	startingGold           = 100
	itemsEach              = 2 // that a player or a chunk starts with
)

func playerID(n int) string { return fmt.Sprint("player:", n) }

func chunkAt(x int) string { return fmt.Sprint("chunk:", (x+zoneCells)/chunkCells) }

func zoneAt(x int) string {
	if x < 0 {
		return west
	}
	return east
}

// withItems selects a player or a chunk, and what it holds.
func withItems(id string) ecs.Selection {
	return ecs.Selection{Entities: []string{id}, Descendants: true}
}

// zone is one side of the border. For brevity the recorder's handles are its only storage;
// a game with an ECS of its own copies the Changes of each load and arrival into it.
type zone struct {
	name   string
	rec    *recorder.Recorder
	random *rand.Rand

	position *recorder.Component[string, int]    // of players
	terrain  *recorder.Component[string, string] // of chunks
	gold     *recorder.Component[string, int]    // of players, and of each chunk's merchant
	item     *recorder.Component[string, string]
	holder   *recorder.Component[string, string] // of items: a player, or the chunk where it lies
	loading  map[string]bool
}

func openZone(ctx context.Context, store *eventstore.Store, name string, seed uint64) (*zone, error) {
	rec, err := recorder.Open(ctx, store, name, recorder.Config{Partial: true, IDPrefix: name + ":", Lease: time.Second})
	if err != nil {
		return nil, err
	}
	z := &zone{name: name, rec: rec, random: rand.New(rand.NewPCG(seed, uint64(rec.NextTick()))), loading: map[string]bool{}}
	var errs [6]error
	z.position, errs[0] = recorder.Track[string, int](rec, "Position")
	z.terrain, errs[1] = recorder.Track[string, string](rec, "Terrain")
	z.gold, errs[2] = recorder.Track[string, int](rec, "Gold")
	z.item, errs[3] = recorder.Track[string, string](rec, "Item")
	z.holder, errs[4] = recorder.Track[string, string](rec, "ChildOf")
	if errors.Join(errs[:]...) == nil && rec.NextTick() == 0 {
		errs[5] = z.create(ctx)
	}
	if err := errors.Join(errs[:]...); err != nil {
		return nil, errors.Join(err, rec.Close(ctx))
	}
	return z, nil
}

// create makes the zone's chunks and players, each with gold and items.
func (z *zone) create(ctx context.Context) (err error) {
	endow := func(id string) {
		err = errors.Join(err, z.gold.Set(id, startingGold))
		for range itemsEach {
			item := string(z.rec.NewID())
			err = errors.Join(err, z.item.Set(item, "sword"), z.holder.Set(item, id))
		}
	}
	for x := -zoneCells; x < zoneCells; x += chunkCells {
		if zoneAt(x) == z.name {
			err = errors.Join(err, z.terrain.Set(chunkAt(x), "road"))
			endow(chunkAt(x))
		}
	}
	for n := range players {
		if x := n - players/2; zoneAt(x) == z.name {
			err = errors.Join(err, z.position.Set(playerID(n), x))
			endow(playerID(n))
		}
	}
	return errors.Join(err, z.rec.CommitSync(ctx, 0))
}

// tick never waits for the database, unless an outage has filled the recorder's buffer.
func (z *zone) tick(ctx context.Context) (err error) {
	z.rec.Receive() // travellers arrive loaded, and so online
	for _, load := range z.rec.FinishedLoads() {
		delete(z.loading, load.Selection.Entities[0])
		err = errors.Join(err, load.Err)
	}
	// Logging in a player who is in the other zone loads nothing.
	err = errors.Join(err, z.load(playerID(z.random.IntN(players))))

	inUse := map[string]bool{}
	online := maps.Collect(z.position.All())
	for _, id := range slices.Sorted(maps.Keys(online)) {
		err = errors.Join(err, z.act(id, online[id]))
		inUse[chunkAt(online[id]-1)], inUse[chunkAt(online[id]+1)] = true, true
	}
	for chunk := range maps.Collect(z.terrain.All()) {
		if !inUse[chunk] {
			err = errors.Join(err, z.unload(chunk))
		}
	}
	if err != nil {
		return err
	}
	return z.rec.Commit(ctx, z.rec.NextTick())
}

// load asks for a player or a chunk, unless it is here or on its way.
func (z *zone) load(id string) error {
	if _, loaded := z.gold.Get(id); loaded {
		return nil
	}
	return z.startLoad(id)
}

func (z *zone) startLoad(id string) error {
	if z.loading[id] {
		return nil
	}
	z.loading[id] = true
	return z.rec.StartLoad(withItems(id))
}

func (z *zone) unload(id string) error { return z.rec.Unload(append(z.itemsOf(id), id)...) }

func (z *zone) itemsOf(id string) (items []string) {
	for item, holder := range z.holder.All() {
		if holder == id {
			items = append(items, item)
		}
	}
	return items
}

// act plays one bot for one tick.
func (z *zone) act(id string, x int) error {
	if zoneAt(x) != z.name {
		_, err := z.rec.Send(zoneAt(x), withItems(id), recorder.SendOptions{})
		if errors.Is(err, recorder.ErrNotReady) {
			return nil // next tick
		} else if errors.Is(err, recorder.ErrNotLoaded) {
			return z.startLoad(id) // the player gained an item while the login was being read
		}
		return err
	}
	chunk := chunkAt(x)
	if _, loaded := z.terrain.Get(chunk); !loaded {
		return z.load(chunk)
	}
	switch roll := z.random.IntN(100); {
	case roll < 1:
		return z.unload(id) // logs out
	case roll < 10:
		return z.trade(id, chunk)
	case roll < 20:
		return z.trade(chunk, id)
	}
	return z.position.SetBy(id, min(max(x+z.random.IntN(3)-1, -zoneCells), zoneCells-1), id)
}

// trade sells an item for a coin. Both sides change in one tick, so no crash can split them.
func (z *zone) trade(seller, buyer string) error {
	items := z.itemsOf(seller)
	has, _ := z.gold.Get(seller)
	pays, _ := z.gold.Get(buyer)
	if len(items) == 0 || pays == 0 {
		return nil
	}
	return errors.Join(z.holder.Set(slices.Min(items), buyer), z.gold.Set(seller, has+1), z.gold.Set(buyer, pays-1))
}
