//go:build unix

package main

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/recorder"
)

const asZoneEnv = "REALM_TEST_ZONE"

func TestMain(m *testing.M) {
	if os.Getenv(asZoneEnv) == "" {
		pgtest.Main(m)
	}
	go func() { // the test holds the other end, so that no zone outlives it
		_, _ = os.Stdin.Read(make([]byte, 1))
		os.Exit(1)
	}()
	main()
}

var (
	killSeed = flag.Uint64("realm.seed", 1, "the seed that chooses the kills")
	kills    = flag.Int("realm.kills", 6, "how many there are")
)

type realm struct {
	t      *testing.T
	random *rand.Rand
	server *pgtest.Server
	pool   *pgxpool.Pool
	zones  map[string]*process
}

type process struct {
	cmd    *exec.Cmd
	stderr bytes.Buffer
	ended  chan struct{}
}

func (r *realm) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("seed %d: %v", *killSeed, err)
	}
}

func (r *realm) start(zone string) {
	p := &process{cmd: exec.Command(os.Args[0], "-seed", fmt.Sprint(r.random.Uint64()), zone), ended: make(chan struct{})}
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), asZoneEnv+"=1", "WORLDSTORE_URL="+r.server.URL()), &p.stderr
	_, err := p.cmd.StdinPipe()
	r.check(err)
	r.check(p.cmd.Start())
	go func() { _ = p.cmd.Wait(); close(p.ended) }()
	r.zones[zone] = p
}

func (r *realm) kill(zone string) {
	_ = r.zones[zone].cmd.Process.Kill() // it may have ended
	<-r.zones[zone].ended
}

// arrivals counts the players who have come to each zone.
func (r *realm) arrivals() (inEast, inWest int) {
	r.check(r.pool.QueryRow(r.t.Context(), `SELECT count(*) FILTER (WHERE world = 'east'), count(*) FILTER (WHERE world = 'west')
		FROM worldstore.events WHERE actor = $1 AND component = 'Item' AND data IS NOT NULL`, recorder.TransferActor).Scan(&inEast, &inWest))
	return inEast, inWest
}

// awaitTravel returns once more travellers have crossed each way. It audits meanwhile, unless gold is 0.
func (r *realm) awaitTravel(gold int) {
	r.t.Helper()
	firstEast, firstWest := r.arrivals()
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		for name, p := range r.zones {
			select {
			case <-p.ended:
				r.check(fmt.Errorf("%s has stopped: %s", name, &p.stderr))
			default:
			}
		}
		if gold != 0 {
			if found := r.audit(); found.gold != gold {
				r.check(fmt.Errorf("there should be %d gold: %v", gold, found))
			}
		}
		if inEast, inWest := r.arrivals(); inEast > firstEast && inWest > firstWest {
			return
		}
	}
	r.check(fmt.Errorf("nobody crosses the border: %v", r.audit()))
}

func (r *realm) audit() census {
	r.t.Helper()
	found, err := audit(r.t.Context(), r.pool)
	if err != nil {
		r.check(fmt.Errorf("%v: %w", found, err))
	}
	return found
}

func TestNothingIsLostOrDoubled(t *testing.T) {
	r := &realm{t: t, random: rand.New(rand.NewPCG(*killSeed, 0)), server: pgtest.NewServer(t, pgtest.ServerConfig{}), zones: map[string]*process{}}
	store, err := eventstore.Open(t.Context(), r.server.URL())
	r.check(err)
	defer store.Close()
	r.pool = store.Pool()
	for _, zone := range []string{east, west} {
		r.start(zone)
		defer r.kill(zone)
	}
	r.awaitTravel(0)

	const database = "PostgreSQL"
	victims := [][]string{{east}, {west}, {database}, {east, west}, {database, east}, {database, east, west}}
	r.random.Shuffle(len(victims), func(i, j int) { victims[i], victims[j] = victims[j], victims[i] })
	for i := range *kills {
		time.Sleep(time.Duration(r.random.IntN(300)) * time.Millisecond)
		zones := victims[i%len(victims)]
		if zones[0] == database {
			r.server.Kill()
			r.server.Start()
			r.pool.Reset()
			zones = zones[1:]
		}
		for _, zone := range zones {
			r.kill(zone)
			r.start(zone)
		}
		r.awaitTravel(totalGold)
	}

	// A restore of one zone takes back its merchants' side of each trade with a traveller, so gold may change.
	r.kill(east)
	rec, err := recorder.Open(t.Context(), store, east, recorder.Config{})
	r.check(err)
	result, err := rec.Restore(t.Context(), recorder.RestoreOptions{To: ecs.AtTick(rec.NextTick() / 4)})
	r.check(err)
	r.check(rec.Close(t.Context()))
	if !result.Written || !slices.ContainsFunc(result.Warnings, func(w recorder.Warning) bool { return w.Kind == recorder.Transferred }) {
		t.Errorf("the restore changed nothing, or skipped no traveller: %v", result.Warnings)
	}
	restored := r.audit()
	r.start(east)
	r.awaitTravel(restored.gold)
	t.Logf("in the end: %v", r.audit())
}
