package demo

import (
	"fmt"
	"hash/crc32"
	"math"
	"slices"
)

const (
	mapWidth, mapHeight = 960, 600

	walkSpeed, slimeSpeed = 9, 4 // units a tick
	reach                 = 16   // how near one must be to act
	slimeSight            = 110
	fullHealth            = 100
	maxSlimes, maxGems    = 6, 7
)

// What a player can order.
const (
	join   = "join"
	take   = "take"
	stash  = "stash"
	attack = "attack"
	chop   = "chop"
	rob    = "rob"
	walk   = "walk"
)

var gate = position{20, 300}

func (g *Game) accept(player string, o order) {
	switch {
	case o.Do == join && !g.players.has(player):
		g.addPlayer(player, "raiders", gate)
	case g.players.has(player) && g.positions.has(o.Target):
		g.orders.set(player, o)
	}
}

func (g *Game) addPlayer(id, team string, at position) {
	g.teams.set(id, team)
	g.players.set(id, marker{})
	g.positions.set(id, at)
	g.healths.set(id, health{fullHealth})
	g.inventories.set(id, inventory{[]string{}})
	g.gold.set(id, 0)
}

// obey walks a player towards the target of their order and, once there,
// carries it out.
func (g *Game) obey(player string) {
	o, ok := g.orders.rows[player]
	if !ok {
		return
	}
	goal, ok := g.positions.rows[o.Target]
	if !ok { // another player picked it up first
		g.orders.remove(player)
		return
	}
	if !g.approach(player, goal, walkSpeed) {
		return
	}
	switch o.Do {
	case take:
		g.positions.remove(o.Target)
		g.give(o.Target, player)
	case stash:
		for _, id := range g.inventories.rows[player].Items {
			g.gold.set(player, g.gold.rows[player]+g.items.rows[id].Worth)
			g.give(id, o.Target)
		}
	case rob:
		for _, id := range g.inventories.rows[o.Target].Items {
			g.give(id, player)
		}
	case chop:
		g.despawn(o.Target)
	case attack:
		if hp := g.healths.rows[o.Target].HP - 4 - g.roll(5, player); hp > 0 {
			g.healths.set(o.Target, health{hp})
			return
		}
		g.despawn(o.Target)
		g.addGem(goal)
	}
	g.orders.remove(player)
}

// give moves an item to a player or a chest.
func (g *Game) give(id, holder string) {
	if from, ok := g.parents.rows[id]; ok {
		kept := slices.DeleteFunc(slices.Clone(g.inventories.rows[from].Items), func(s string) bool { return s == id })
		g.inventories.set(from, inventory{kept})
	}
	g.parents.set(id, holder)
	g.inventories.set(holder, inventory{append(slices.Clone(g.inventories.rows[holder].Items), id)})
}

// moveSlimes has each slime chase a villager in sight, or else roam. Slimes
// leave the griefer alone, so that all that happens to him is his own doing.
func (g *Game) moveSlimes() {
	for _, id := range g.slimes.ids() {
		prey, distance := g.nearest(id, villagers)
		if distance > slimeSight {
			g.targets.remove(id)
			g.approach(id, spot(fmt.Sprint(id, "/", g.tick/45)), slimeSpeed)
			continue
		}
		g.targets.set(id, target{prey})
		if g.approach(id, g.positions.rows[prey], slimeSpeed) && g.tick%2 == 0 {
			g.healths.set(prey, health{max(1, g.healths.rows[prey].HP-3-g.roll(4, id))})
		}
	}
}

// nature spawns slimes and gems, heals the players and changes the weather.
func (g *Game) nature() {
	if g.tick%15 == 0 && len(g.slimes.rows) < maxSlimes {
		g.addSlime()
	}
	if g.tick%20 == 0 && len(g.looseGems()) < maxGems {
		g.addGem(spot(fmt.Sprint("gem/", g.tick)))
	}
	if g.tick%8 == 0 {
		for _, id := range g.players.ids() {
			g.healths.set(id, health{min(fullHealth, g.healths.rows[id].HP+2)})
		}
	}
	skies := [...]string{"sun", "cloud", "rain", "fog"}
	g.weather.set(world, skies[int(g.tick/130)%len(skies)])
}

func (g *Game) addSlime() {
	id := g.spawn("slime")
	g.slimes.set(id, marker{})
	g.teams.set(id, "wild")
	g.positions.set(id, spot(id))
	g.healths.set(id, health{30})
}

func (g *Game) addGem(at position) {
	id := g.spawn("gem")
	kinds := [...]item{{"quartz", 5}, {"jade", 10}, {"ruby", 25}}
	g.items.set(id, kinds[g.roll(len(kinds), id)])
	g.positions.set(id, at)
}

func (g *Game) looseGems() []string {
	return slices.DeleteFunc(g.items.ids(), g.parents.has)
}

// approach moves an entity one step, unless the goal is within reach, and
// reports whether it was.
func (g *Game) approach(id string, goal position, speed int) bool {
	at := g.positions.rows[id]
	d := at.distance(goal)
	if d <= reach {
		return true
	}
	g.positions.set(id, position{at.X + (goal.X-at.X)*speed/d, at.Y + (goal.Y-at.Y)*speed/d})
	return false
}

// nearest returns the candidate closest to id, or "" and a huge distance.
func (g *Game) nearest(id string, candidates []string) (best string, distance int) {
	distance = math.MaxInt
	for _, other := range candidates {
		if at, ok := g.positions.rows[other]; ok {
			if d := at.distance(g.positions.rows[id]); d < distance {
				best, distance = other, d
			}
		}
	}
	return best, distance
}

func (p position) distance(q position) int {
	dx, dy := p.X-q.X, p.Y-q.Y
	return int(math.Sqrt(float64(dx*dx + dy*dy)))
}

// roll throws an n-sided die. It depends on the tick and the thrower alone, so
// there is no generator whose state would have to be saved.
func (g *Game) roll(n int, thrower string) int { return scatter(n, fmt.Sprint(thrower, "@", g.tick)) }

// spot is a place on the map, always the same one for a key.
func spot(key string) position {
	const margin = 70
	return position{margin + scatter(mapWidth-2*margin, key+"x"), margin + scatter(mapHeight-2*margin, "y"+key)}
}

func scatter(n int, key string) int {
	// A checksum is linear in its input; the multiplication hides that.
	mixed := uint64(crc32.ChecksumIEEE([]byte(key))) * 0x9e3779b97f4a7c15
	return int((mixed >> 33) % uint64(n))
}
