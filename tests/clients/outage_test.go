package clients

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"
)

// world is entities as a game or a spectator holds them.
type world map[string]map[string]int

func (w world) set(entity, component string, value *int) {
	if w[entity] == nil {
		w[entity] = map[string]int{}
	}
	if value != nil {
		w[entity][component] = *value
	} else if delete(w[entity], component); len(w[entity]) == 0 {
		delete(w, entity)
	}
}

func (w world) String() string {
	text, _ := json.Marshal(w) // maps of numbers always can be
	return string(text)
}

// watch applies a spectator's next update, and returns its tick.
func (w world) watch(spectator client) int {
	var update struct {
		Tick    int
		Changes []struct {
			Entity, Component string
			Data              *int
		}
	}
	must(spectator.s.t, json.Unmarshal(spectator.do("next"), &update))
	for _, change := range update.Changes {
		w.set(change.Entity, change.Component, change.Data)
	}
	return update.Tick
}

func TestEveryTickSurvivesKills(t *testing.T) {
	forEachClient(t, func(t *testing.T, s *server) {
		random := rand.New(rand.NewPCG(1, 2))
		game, played := s.game(`"intervalMs":1`), world{}
		var history []string // by tick
		play := func(ticks int) {
			for range ticks {
				bySet := random.IntN(2) == 0
				for range 3 {
					entity, name, value := fmt.Sprint(random.IntN(8)), fmt.Sprint("C", random.IntN(2)), random.IntN(9)
					text, data := fmt.Sprint(value), &value
					if value < 3 {
						text, data = "null", nil
					}
					if played.set(entity, name, data); bySet {
						game.do("set", component(entity, name, text))
					}
				}
				if history = append(history, played.String()); bySet {
					game.do("commit")
				} else {
					game.do("commit", frame(played.String()))
				}
			}
		}
		play(1)
		game.do("flush")
		spectator, seen := s.client(), world{}
		spectator.do("follow", s.options())
		seen.watch(spectator)

		// The server dies with ticks under way.
		play(100)
		s.kill()
		play(100)
		game.fails("timeout", "flush", `"timeoutMs":50`)
		s.start()
		play(100)
		game.do("flush", `"timeoutMs":120000`)
		s.holds(300, played.String())

		// The game dies, and the next one starts from the last tick that was flushed.
		game.kill()
		game = s.game()
		game.do("commit", frame(`{"unsent":{"C0":1}}`))
		game.kill()
		game = s.game()
		play(20)
		game.do("close")

		for tick := 1; tick < len(history); tick++ {
			if got := seen.watch(spectator); got != tick || seen.String() != history[tick] {
				t.Fatalf("the spectator has %v at tick %d, want %s at tick %d", seen, got, history[tick], tick)
			}
		}
		s.ask("POST", "arena/rewind?to=7&keep-as=before", "")
		if got := seen.watch(spectator); got != 7 || seen.String() != history[7] {
			t.Fatalf("after a rewind the spectator has %v at tick %d, want %s at tick 7", seen, got, history[7])
		}
	})
}

func TestTheBufferIsBounded(t *testing.T) {
	forEachClient(t, func(t *testing.T, s *server) {
		const bound = 2000
		game := s.game(fmt.Sprintf(`"bufferBytes":%d,"tickBytes":%d`, bound, bound))
		s.kill()
		accepted, last := 0, ""
		for n := range 100 {
			// Entities come and go, so the open tick would overflow if it kept more than the net changes.
			last = fmt.Sprintf(`{"ann":{"Gold":%d},"arrow-%d":{"Speed":1}}`, n, n)
			switch a := game.try("commit", frame(last)); a.Code {
			case "":
				accepted++
			case "buffer_full":
			default:
				t.Fatal(a.Message)
			}
		}
		if got := game.status(); accepted < 2 || accepted > 10 || got.BufferedBytes > bound || got.Tick != accepted-1 || got.Durable != -1 {
			t.Fatalf("%d ticks were accepted, and the status is %+v", accepted, got)
		}
		other := s.client()
		other.fails("unavailable", "open", s.options())
		other.do("follow", s.options())
		other.fails("unavailable", "next")

		s.start()
		game.do("close")
		s.holds(accepted, last)
	})
}
