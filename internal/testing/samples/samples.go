// Package samples makes seeded histories whose values take every path through a page's encoding.
package samples

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/worldstore/worldstore/ecs"
)

var oddNumbers = []string{
	"0", "-0", "0.0", "-0.0", "0.000", "1.50", "-0.010", "100", "1e5", "2.5E-7", "999999999999999999", "-999999999999999999",
	"18446744073709551615", "0.000000000000000000000000000001", "0.00000000000000000000000000000001", "99.99799999999999", "1e200000",
}

// Commits returns at least that many events, in commits that each have some.
func Commits(seed uint64, events int) (commits []ecs.Commit) {
	random := rand.New(rand.NewPCG(seed, 3))
	oneOf := func(list ...string) string { return list[random.IntN(len(list))] }
	entities, gap := 1+random.IntN([]int{3, 40, 2000}[random.IntN(3)]), []int64{1, 10, 1 << 40}[random.IntN(3)]
	bag := slices.Repeat([]string{`{"name":"épée","count":1}`}, 20+random.IntN(200))

	for tick := random.Int64N(1000); events > 0; tick += gap * (1 + random.Int64N(5)/4) {
		commit := ecs.Commit{Tick: ecs.Tick(tick)}
		for range 1 + random.IntN(60) {
			id, at := random.IntN(entities), float64(len(commits))
			x, y := 50*math.Sin(at/40+float64(id)), float64(id)+at*at/100
			e := ecs.Event{Entity: strconv.Itoa(id)}
			var data string
			switch kind := random.IntN(40); {
			case kind < 16:
				e.Component, data = "Position", fmt.Sprintf(`{"x":%v,"y":%v}`, x, math.Round(y*100)/100)
			case kind < 24:
				e.Component, data = "Fixed", fmt.Sprintf(`[%.6f,%.1f,%d]`, x, y, tick)
			case kind < 28:
				e.Component, data = "Odd", oneOf(oddNumbers...)
			case kind < 32:
				e.Component, data = "List", "["+strings.Repeat(oneOf(oddNumbers...)+",", random.IntN(5))+oneOf(`"100%s"`, `"7\"8\\"`, `"\u0000"`, "true")+"]"
			case kind < 35:
				e.Entity, e.Component, data = oneOf("", "a\x1fb", "\x01", "é"), oneOf("Name", "a\x1db"), oneOf(`"ann"`, `"bob 2"`, "{}")
			case kind < 39:
				e.Component, data = fmt.Sprint("Rare", random.IntN(50)), fmt.Sprintf(`{"level":%d}`, random.IntN(9)-4)
			default:
				for range 1 + random.IntN(3) {
					bag[random.IntN(len(bag))] = fmt.Sprintf(`{"name":%s,"count":%d}`, oneOf(`"épée"`, `"èpêe"`, `"\u0000"`, `"50%"`), random.IntN(1000))
				}
				e.Component, data = "Bag", "["+strings.Join(bag, ",")+"]"
			}
			if random.IntN(30) > 0 {
				e.Data = ecs.Value(data)
			}
			if random.IntN(10) == 0 {
				e.Actor = oneOf("ann", "ann", "bob", "a\x1eb", fmt.Sprint("player", id))
			}
			commit.Events = append(commit.Events, e)
		}
		commits, events = append(commits, commit), events-len(commit.Events)
	}
	return commits
}
