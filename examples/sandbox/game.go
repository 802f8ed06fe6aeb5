package main

import (
	"iter"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/ByteArena/box2d"
)

// Lengths are in metres, speeds in metres a second, and times in ticks.
const (
	tickRate = 60

	arenaRadius = 60
	rockCount   = 260
	fleetSize   = 14

	shipRadius, shotRadius = 1, 0.25
	shipHealth, shipSpeed  = 3, 13
	gunRange, reloadTime   = 28, 24
	shotSpeed, shotLife    = 42, 45

	red, blue = "red", "blue"
)

var teams = []string{red, blue}

type (
	body = box2d.B2Body
	vec  = box2d.B2Vec2
)

type kind int

const (
	rock kind = iota
	ship
	shot
)

// thing is what the game knows about a body, and box2d does not.
type thing struct {
	kind   kind
	radius float64
	health int
	team   string // none for a rock
	timer  int64  // the tick at which a ship has reloaded, or a shot fizzles out
	target *body  // that a ship is after
	parent *body  // the ship that fired a shot
}

func thingOf(b *body) *thing { return b.GetUserData().(*thing) }

// loss is a body that has left the game, and the team that destroyed it, if any did.
type loss struct {
	body *body
	kind kind
	by   string
}

type game struct {
	physics box2d.B2World
	tick    int64
	score   map[string]int
	losses  []loss // of the latest tick
}

func newGame() *game {
	g := &game{physics: box2d.MakeB2World(vec{}), score: map[string]int{red: 0, blue: 0}}
	g.physics.SetContactFilter(&box2d.B2ContactFilter{}) // without one, groups are ignored
	g.physics.M_continuousPhysics = false                // nothing is fast enough to need it
	return g
}

// all yields every body, newest first.
func (g *game) all() iter.Seq2[*body, *thing] {
	return func(yield func(*body, *thing) bool) {
		for b := g.physics.GetBodyList(); b != nil; b = b.GetNext() {
			if !yield(b, thingOf(b)) {
				return
			}
		}
	}
}

// find returns the bodies of one kind and team.
func (g *game) find(k kind, team string) (found []*body) {
	for b, t := range g.all() {
		if t.kind == k && t.team == team {
			found = append(found, b)
		}
	}
	return found
}

func (g *game) spawn(t thing, position, velocity vec) *body {
	def := box2d.MakeB2BodyDef()
	def.Type, def.FixedRotation = box2d.B2BodyType.B2_dynamicBody, true
	def.Position, def.LinearVelocity, def.UserData = position, velocity, &t
	if t.kind == rock {
		def.LinearDamping = 1.5 // so it comes to rest, and then costs nothing to record
	}
	circle := box2d.MakeB2CircleShape()
	circle.M_radius = t.radius
	fixture := box2d.MakeB2FixtureDef()
	fixture.Shape, fixture.Density, fixture.Restitution = &circle, 1, 0.6
	fixture.Filter = box2d.MakeB2Filter()
	// Bodies of the same negative group pass through each other.
	fixture.Filter.GroupIndex = -int16(1 + slices.Index(teams, t.team))

	b := g.physics.CreateBody(&def)
	b.CreateFixtureFromDef(&fixture)
	return b
}

// step plays one tick.
func (g *game) step() {
	g.tick++
	g.losses = nil
	for _, team := range teams {
		enemies := g.find(ship, enemyOf(team))
		for _, b := range g.find(ship, team) {
			g.pilot(b, enemies)
		}
	}
	g.physics.Step(1.0/tickRate, 8, 3)
	g.clearAway(g.hits())
	if g.tick%10 == 0 {
		g.replenish(3, 1)
	}
}

// pilot closes in on a ship's target, circles it and fires.
func (g *game) pilot(b *body, enemies []*body) {
	t := thingOf(b)
	if t.target == nil {
		if len(enemies) == 0 {
			return
		}
		t.target = enemies[rand.IntN(len(enemies))]
	}
	gap := box2d.B2Vec2Sub(t.target.GetPosition(), b.GetPosition())
	bearing, distance := math.Atan2(gap.Y, gap.X), gap.Length()
	course := polar(shipSpeed, bearing+math.Pi/2*min(1.5, gunRange/2/distance))
	course = box2d.B2Vec2Sub(course, box2d.B2Vec2MulScalar(0.1, b.GetPosition())) // keep off the rim
	b.ApplyForceToCenter(box2d.B2Vec2MulScalar(2*b.GetMass(), box2d.B2Vec2Sub(course, b.GetLinearVelocity())), true)

	if distance < gunRange && g.tick >= t.timer {
		t.timer = g.tick + reloadTime
		lead := box2d.B2Vec2Add(gap, box2d.B2Vec2MulScalar(distance/shotSpeed, t.target.GetLinearVelocity()))
		g.spawn(thing{kind: shot, radius: shotRadius, health: 1, team: t.team, timer: g.tick + shotLife, parent: b},
			b.GetPosition(), polar(shotSpeed, math.Atan2(lead.Y, lead.X)))
	}
}

// hits deals the damage of every shot that touches something, and returns which team hit what.
func (g *game) hits() map[*body]string {
	hitBy := map[*body]string{}
	for c := g.physics.GetContactList(); c != nil; c = c.GetNext() {
		a, b := c.GetFixtureA().GetBody(), c.GetFixtureB().GetBody()
		if thingOf(a).kind != shot {
			a, b = b, a
		}
		if bullet := thingOf(a); c.IsTouching() && bullet.kind == shot && bullet.health > 0 {
			bullet.health--
			thingOf(b).health--
			hitBy[b] = bullet.team
		}
	}
	return hitBy
}

// clearAway despawns what is destroyed, spent or adrift, and leaves no pointer to it.
func (g *game) clearAway(hitBy map[*body]string) {
	for b, t := range g.all() {
		orphan := t.parent != nil && thingOf(t.parent).health <= 0
		adrift := t.kind != ship && b.GetPosition().Length() > arenaRadius
		if t.target != nil && thingOf(t.target).health <= 0 {
			t.target = nil
		}
		if t.health <= 0 || orphan || adrift || t.kind == shot && g.tick >= t.timer {
			g.losses = append(g.losses, loss{b, t.kind, hitBy[b]})
		}
	}
	for _, l := range g.losses {
		if l.kind == ship && l.by != "" {
			g.score[l.by]++
		}
		g.physics.DestroyBody(l.body)
	}
}

// replenish adds up to that many rocks along the arms of a spiral, and ships at each fleet's base.
func (g *game) replenish(rocks, ships int) {
	for range min(rocks, rockCount-len(g.find(rock, ""))) {
		along, arm := math.Sqrt(rand.Float64()), float64(rand.IntN(3))
		at := polar(0.9*arenaRadius*along+rand.NormFloat64(), 3.5*along+arm*2*math.Pi/3+0.06*rand.NormFloat64())
		size := 1 + rand.IntN(3)
		g.spawn(thing{kind: rock, radius: 0.25 * float64(1+size), health: size}, at, vec{})
	}
	for side, team := range teams {
		for range min(ships, fleetSize-len(g.find(ship, team))) {
			at := polar(arenaRadius*(0.4+0.5*rand.Float64()), math.Pi*float64(side)+0.6*rand.NormFloat64())
			g.spawn(thing{kind: ship, radius: shipRadius, health: shipHealth, team: team}, at, vec{})
		}
	}
}

func enemyOf(team string) string {
	if team == red {
		return blue
	}
	return red
}

func polar(length, angle float64) vec {
	return vec{X: length * math.Cos(angle), Y: length * math.Sin(angle)}
}
