package model

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/upcast"
)

const (
	newestVersion = 5
	whereNamed    = `.Name == "ann"`

	schemaText = `
versions:
  - version: 2
    steps:
      - rename_field: {component: Health, from: hp, to: current}
      - default_field: {component: Health, field: max, value: 100}
      - rename_component: {from: Pos, to: Position}
  - version: 3
    steps:
      - entity_jq: {with: [Body], program: '.Mass = .Body.mass | .Size = .Body.size | del(.Body)'}
      - add_component: {component: Mana, value: 0, with: [Player]}
      - drop_component: {component: Legacy}
  - version: 4
    steps:
      - jq: {component: Mana, reads: [Health], program: '. + ($resources.Health.current // 0)'}
      - spawn_jq: {with: [Size], program: '{($id): del(.Size), ($id + "/s"): {Size, ChildOf: $id}}'}
      - rename_ids: {program: 'sub("^u_"; "user")'}
  - version: 5
    steps:
      - world_jq: {program: '.resources.Players = ([.entities[] | select(.Player)] | length)'}
refs:
  Bag: ['.items[]']
`
)

var (
	schema = func() *upcast.Schema {
		s, err := upcast.Parse("schema.yaml", []byte(schemaText))
		if err != nil {
			panic(err)
		}
		return s
	}()

	worldNames = []string{"a", "b", "c", `d/'; --`, "é"}
	tagNames   = []string{"save", "boss"}
	actors     = []string{"", "ann", "ann", "bob"}
	entityIDs  = []string{"1", "2", "3", "10", "u_1", "Ünï", "18446744073709551615"}
	resources  = []string{"Weather", "Health"}
	components = [newestVersion + 1][]string{
		1: {"Health", "Pos", "Body", "Legacy", "Player", "Name", "Bag", "ChildOf"},
		2: {"Health", "Position", "Body", "Legacy", "Player", "Name", "Bag", "ChildOf"},
		3: {"Health", "Position", "Mass", "Size", "Mana", "Player", "Name", "Bag", "ChildOf"},
		4: {"Health", "Position", "Mass", "Size", "Mana", "Player", "Name", "Bag", "ChildOf"},
		5: {"Health", "Position", "Mass", "Size", "Mana", "Player", "Name", "Bag", "ChildOf"},
	}

	digits = regexp.MustCompile(`[0-9]+`)
	quoted = regexp.MustCompile(`"[^"]*"[],]|^"[^"]*"$`) // the ids of a Bag or a ChildOf
)

// upcastValues is the schema's steps, written out again for the values that
// this game makes.
func upcastValues(state values, from, to int) values {
	for version := from + 1; version <= to; version++ {
		next := values{}
		for k, value := range state {
			set := func(component string, value ecs.Value) { next[key{k.entity, component}] = value }
			switch fmt.Sprint(version, " ", k.component) {
			case "2 Health":
				set("Health", ecs.Value(`{"current":`+digits.FindString(string(value))+`,"max":100}`))
			case "2 Pos":
				set("Position", value)
			case "3 Body":
				numbers := digits.FindAllString(string(value), 2)
				set("Mass", ecs.Value(numbers[0]))
				set("Size", ecs.Value(numbers[1]))
			case "3 Player":
				set("Player", value)
				set("Mana", "0")
			case "3 Legacy":
			case "4 Mana":
				mana, _ := strconv.Atoi(string(value))
				health, _ := strconv.Atoi(digits.FindString(string(state[key{"", "Health"}])))
				set("Mana", ecs.Value(strconv.Itoa(mana+health)))
			case "4 Size":
				next[key{k.entity + "/s", "Size"}], next[key{k.entity + "/s", "ChildOf"}] = value, ecs.Value(`"`+k.entity+`"`)
			default:
				set(k.component, value)
			}
		}
		if state = next; version == 4 {
			state = values{}
			rename := strings.NewReplacer("u_", "user").Replace
			for k, value := range next {
				state[key{rename(k.entity), k.component}] = rewriteRefs(k.component, value, rename)
			}
		} else if version == 5 && len(state) > 0 {
			players := state.where(func(k key) bool { return k.component == "Player" })
			state[key{"", "Players"}] = ecs.Value(strconv.Itoa(len(players)))
		}
	}
	return state
}

func (c commit) in(version int) values { return upcastValues(c.state, c.Version, version) }

// rewriteRefs replaces each entity id inside a value.
func rewriteRefs(component string, value ecs.Value, rename func(string) string) ecs.Value {
	if component != "Bag" && component != "ChildOf" {
		return value
	}
	return ecs.Value(quoted.ReplaceAllStringFunc(string(value), func(match string) string {
		parts := strings.Split(match, `"`)
		return `"` + rename(parts[1]) + `"` + parts[2]
	}))
}

func refsIn(component string, value ecs.Value) (ids []string) {
	rewriteRefs(component, value, func(id string) string {
		ids = append(ids, id)
		return id
	})
	return ids
}

// dice makes the random parts of one operation or question.
type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 0))} }

func pick[T any](d dice, from []T) T { return from[d.IntN(len(from))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) value(component string, version int) ecs.Value {
	n, text := d.IntN(4), ""
	switch component {
	case "Health":
		if text = fmt.Sprintf(`{"hp":%d}`, n); version > 1 {
			text = fmt.Sprintf(`{"current":%d,"max":100}`, n)
		}
	case "Pos", "Position":
		text = fmt.Sprintf(`{"x":%d,"y":%s}`, n, pick(d, []string{"0", "1.10", "9007199254740993"}))
	case "Body":
		text = fmt.Sprintf(`{"mass":%d,"size":%d}`, n, d.IntN(2))
	case "Player":
		text = `{}`
	case "Name", "Weather":
		text = pick(d, []string{`"ann"`, `"ann"`, `"żó\"\\"`, `"nul\u0000"`, `""`, `false`, `[]`})
	case "Bag":
		text = fmt.Sprintf(`{"items":["%s","%s"]}`, pick(d, entityIDs), pick(d, entityIDs))
	case "ChildOf":
		text = `"` + pick(d, entityIDs) + `"`
	default:
		text = strconv.Itoa(n)
	}
	return ecs.Value(text)
}

// events returns sets, removals and despawns, many of which change nothing and
// some of which hit the same value.
func (d dice) events(count, version int, ids []string) (events []ecs.Event) {
	for range count {
		e := ecs.Event{Entity: pick(d, ids), Component: pick(d, components[version]), Actor: pick(d, actors)}
		if d.oneIn(10) {
			e.Entity, e.Component = "", pick(d, resources)
		}
		if !d.oneIn(5) {
			e.Data = d.value(e.Component, version)
		} else if e.Entity != "" && d.oneIn(3) {
			e.Component = ""
		}
		events = append(events, e)
	}
	return events
}

func (d dice) state(count, version int) values {
	return world{}.with(ecs.Commit{Events: d.events(count, version, entityIDs)}).head().state
}

// tick returns a tick of the world's range, perhaps in a gap.
func (d dice) tick(w world) ecs.Tick {
	if len(w.commits) == 0 {
		return 0
	}
	return min(pick(d, w.commits).Tick+ecs.Tick(d.IntN(2)), w.head().Tick)
}

// position returns any kind of position, now and then out of range.
func (d dice) position(w world) ecs.Position {
	if len(w.commits) == 0 {
		return ecs.Head()
	}
	switch d.IntN(20) {
	case 0:
		return ecs.First()
	case 1, 2:
		return ecs.Head()
	case 3, 4:
		return ecs.BeforeHead(ecs.Tick(d.IntN(5)))
	case 5:
		return ecs.AtTag(pick(d, tagNames))
	case 6:
		return ecs.AtTick(pick(d, []ecs.Tick{w.head().Tick + 1, max(0, w.first().Tick-1)}))
	}
	return ecs.AtTick(d.tick(w))
}

func (d dice) selection(version int) (sel ecs.Selection) {
	if d.oneIn(3) {
		return sel
	}
	some := func(from []string) []string { return []string{pick(d, from), pick(d, from)} }
	if d.oneIn(2) {
		sel.Entities, sel.Descendants, sel.WithRefs = some(entityIDs), d.oneIn(3), d.oneIn(3)
		if version >= 4 {
			sel.Entities[0] = pick(d, []string{"user1", "user1/s", "1/s", "10/s"})
		}
		if d.oneIn(3) {
			sel.Entities, sel.Prefixes = sel.Entities[:d.IntN(2)], some([]string{"1", "18", "u", "user1/", "1/", "Ü", "none"})
		}
	}
	if d.oneIn(4) {
		sel.With = []string{pick(d, components[version])}
	}
	if d.oneIn(8) {
		sel.Where = whereNamed
	}
	if len(sel.Entities)+len(sel.Prefixes)+len(sel.With) > 0 && d.oneIn(3) {
		sel.Resources = []string{pick(d, resources)}
	}
	if d.oneIn(4) {
		sel.Only = some(components[version])
	} else if d.oneIn(4) {
		sel.Without = some(components[version])
	}
	return sel
}

func (v values) frame(version int) *ecs.State {
	state := &ecs.State{Version: version}
	for k, value := range v {
		state.Set(k.entity, k.component, value)
	}
	return state
}

func valuesOf(state *ecs.State) values {
	v := values{}
	for id, list := range state.All() {
		for _, c := range list {
			v[key{id, c.Name}] = c.Value
		}
	}
	return v
}
