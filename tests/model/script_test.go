package model

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

var (
	runFor  = flag.Duration("model.for", 0, "keep running long scripts from fresh seeds for this long")
	oneSeed = flag.Uint64("model.seed", 0, "run the long script of this seed")
	shrinks = flag.Duration("model.shrink", time.Minute, "how long to spend shrinking a failure")
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// shares are the snapshot settings: from one after nearly every commit to none.
var shares = []float64{0.0005, 0.01, 0, -1}

type step struct {
	operation string
	seed      uint64
}

type script struct {
	share float64
	steps []step
	long  bool // ask about every tick after every step, not only after the last
}

func newScript(seed uint64, length int, long bool) script {
	var choices []string
	for _, name := range slices.Sorted(maps.Keys(operations)) {
		choices = append(choices, slices.Repeat([]string{name}, operations[name].weight)...)
	}
	d := newDice(seed)
	if long && d.oneIn(6) {
		choices, length, long = append(choices, "crowd", "crowd", "crowd"), length/3, false
	} else if long && !d.oneIn(6) {
		long = false // most of the time is better spent on more operations
	}
	s := script{share: shares[seed%uint64(len(shares))], long: long, steps: []step{{"append", seed}}}
	for len(s.steps) < length {
		s.steps = append(s.steps, step{pick(d, choices), d.Uint64N(1_000_000)})
	}
	return s
}

// parseScript reads the form that a failure prints. A # starts a comment.
func parseScript(text string) (s script, err error) {
	s.long = true
	for line := range strings.Lines(text) {
		var next step
		switch line, _, _ = strings.Cut(strings.TrimSpace(line), "#"); {
		case line == "":
		case strings.HasPrefix(line, "share "):
			_, err = fmt.Sscanf(line, "share %g", &s.share)
		default:
			if _, err = fmt.Sscan(line, &next.operation, &next.seed); operations[next.operation].apply == nil {
				err = errors.New("no such operation")
			}
			s.steps = append(s.steps, next)
		}
		if err != nil {
			return s, fmt.Errorf("%q: %w", line, err)
		}
	}
	return s, nil
}

// run plays the script on a new database. It returns the steps that it got to,
// in the form of a script, and the first disagreement.
func (s script) run(t *testing.T) (transcript []string, _ error) {
	ctx := t.Context()
	store, err := eventstore.Open(ctx, pgtest.New(t))
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	m := model{}
	var audit []string
	for i, step := range s.steps {
		turn := &turn{dice: newDice(step.seed), store: store, share: s.share, model: maps.Clone(m)}
		turn.chooseWorlds()
		err := whileReading(ctx, turn, step.seed, func() error { return operations[step.operation].apply(turn, ctx) })
		transcript = append(transcript, fmt.Sprintf("%-8s %6d # %q %s", step.operation, step.seed, turn.name, turn.did))
		if err != nil {
			return transcript, err
		}
		if m = turn.model; turn.audit != "" {
			audit = append(audit, turn.name+" "+turn.audit)
		}
		audit = append(audit, turn.audits...)
		if err := checkAudit(ctx, store, audit); err != nil {
			return transcript, err
		}
		for _, q := range review(turn, newDice(step.seed+1), s.long, i == len(s.steps)-1) {
			if err := mismatch(q.text, m.withoutSeq(q.ask(ctx, store)), m.withoutSeq(q.expect(m))); err != nil {
				return transcript, err
			}
		}
	}
	return transcript, nil
}

func checkAudit(ctx context.Context, store *eventstore.Store, want []string) error {
	var got []string
	for entry, err := range store.Audit(ctx, "") {
		if err != nil {
			return err
		}
		if entry.World != scratchWorld {
			got = append(got, entry.World+" "+entry.Name)
		}
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("the audit is %q, but the model's is %q", got, want)
	}
	return nil
}

// chooseWorlds mostly picks a world that exists and a name that is free.
func (t *turn) chooseWorlds() {
	t.name, t.other = pick(t.dice, worldNames), pick(t.dice, worldNames)
	if taken := slices.Sorted(maps.Keys(t.model)); len(taken) > 0 && !t.oneIn(12) {
		t.name = pick(t.dice, taken)
	}
	free := slices.DeleteFunc(slices.Clone(worldNames), func(name string) bool { return len(t.model[name].commits) > 0 })
	if len(free) > 0 && !t.oneIn(8) {
		t.other = pick(t.dice, free)
	}
}

// review returns what to ask after a turn. It covers the other worlds too,
// since relatives share their rows.
func review(t *turn, d dice, long, last bool) []question {
	questions := append(overview(t.model, t.name), askSQLWorlds())
	for _, name := range slices.Sorted(maps.Keys(t.model)) {
		if name != t.name && (long || last || d.oneIn(3)) {
			questions = append(questions, overview(t.model, name)...)
		}
		questions = append(questions, d.settledQuestion(t.model, name), d.settledQuestion(t.model, name))
		if last || long && (name == t.name || d.oneIn(4)) {
			questions = append(questions, everyTick(t.model, name)...)
		}
	}
	return questions
}

// whileReading applies an operation while two goroutines ask questions. Each
// answer must be the model's from before the operation or from after it.
func whileReading(ctx context.Context, t *turn, seed uint64, apply func() error) error {
	type reading struct {
		question
		world  string
		answer []string
	}
	before := maps.Clone(t.model)
	names := slices.Sorted(maps.Keys(before))
	var (
		readings [2][]reading
		readers  sync.WaitGroup
		finished atomic.Bool
	)
	for i := range readings {
		d := newDice(seed + 2 + uint64(i))
		readers.Go(func() {
			for len(names) > 0 && !finished.Load() && len(readings[i]) < 20 {
				name := pick(d, names)
				if _, ok := before[t.name]; ok && i == 0 {
					name = t.name
				}
				q := d.question(before, name)
				readings[i] = append(readings[i], reading{q, name, q.ask(ctx, t.store)})
			}
		})
	}
	err := apply()
	finished.Store(true)
	readers.Wait()
	if err != nil || t.gradual {
		return err
	}
	for _, r := range slices.Concat(readings[:]...) {
		r.answer = before.withoutSeq(r.answer)
		// Only a rewind or a drop may cut a read short.
		displaced := t.model[r.world].forkTick != before[r.world].forkTick || len(t.model[r.world].commits) == 0
		if r.untracedFrom > 0 && !displaced && t.model[r.world].head().Version >= r.untracedFrom {
			continue
		}
		if slices.Equal(r.answer, before.withoutSeq(r.expect(before))) || displaced && slices.Equal(r.answer, []string{"error: " + string(replaced)}) {
			continue
		}
		if err := mismatch(r.text, r.answer, before.withoutSeq(r.expect(t.model))); err != nil {
			return fmt.Errorf("asked during the last step, %w\nand from before it, %w", err, mismatch("the answer", r.answer, r.expect(before)))
		}
	}
	return nil
}

// check runs a script and, if it fails, reports the shortest part that still does.
func (s script) check(t *testing.T, label string) {
	transcript, err := s.run(t)
	if err == nil {
		return
	}
	t.Errorf("%s: after %d steps, %v", label, len(transcript), err)
	s.steps = s.steps[:len(transcript)]
	deadline := time.Now().Add(*shrinks)
	for size := len(s.steps) / 2; size > 0; size /= 2 {
		for end := len(s.steps) - 1; end >= size && time.Now().Before(deadline); end = min(end-size, len(s.steps)-1) {
			shorter := s
			shorter.steps = slices.Delete(slices.Clone(s.steps), end-size, end)
			t.Run("shrink", func(t *testing.T) { // a test of its own, to drop its database
				if reached, failure := shorter.run(t); failure != nil {
					s.steps, transcript, err = shorter.steps[:len(reached)], reached, failure
				}
			})
		}
	}
	t.Errorf("to keep the case, save this in testdata:\nshare %g\n%s\nIt fails with: %v", s.share, strings.Join(transcript, "\n"), err)
}

func TestQuickScripts(t *testing.T) {
	t.Parallel()
	for seed := range uint64(len(shares)) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			newScript(seed, 30, false).check(t, fmt.Sprint("quick seed ", seed))
		})
	}
}

func TestKeptScripts(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("testdata/*.script")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no scripts in testdata: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			s, err := parseScript(string(text))
			if err != nil {
				t.Fatal(err)
			}
			s.check(t, path)
		})
	}
}

func TestLongScripts(t *testing.T) {
	if *runFor == 0 && *oneSeed == 0 {
		t.Skip("set -model.for or -model.seed")
	}
	for deadline := time.Now().Add(*runFor); ; {
		seed := cmp.Or(*oneSeed, 1+rand.Uint64N(1_000_000_000))
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			newScript(seed, 80, true).check(t, fmt.Sprint("-model.seed ", seed))
		})
		if time.Now().After(deadline) {
			return
		}
	}
}
