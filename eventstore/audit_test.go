package eventstore_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

func auditOf(t *testing.T, store *eventstore.Store, world string) (lines []string) {
	t.Helper()
	for _, e := range must(collect(store.Audit(t.Context(), world))) {
		lines = append(lines, fmt.Sprintf("%s %s %d %s: %s", e.World, e.Name, e.Tick, e.Who, e.Reason))
	}
	return lines
}

func restoreAt(tick ecs.Tick, reason string) []eventstore.Entry {
	entries := entriesOf(gold(tick, 0))
	entries[0].Kind, entries[0].Action = ecs.KindRestore, eventstore.Action{Name: "restore", Who: "ann", Reason: reason}
	return entries
}

func TestTheAuditOutlivesItsWorld(t *testing.T) {
	t.Parallel()
	store, ctx := newStore(t), must(eventstore.WithReason(t.Context(), "bob", "tidy"))
	log := record(t, store, "arena", eventstore.WriterConfig{}, goldAt(0, 1, 2))
	w := openWriter(t, store, "arena", eventstore.WriterConfig{})
	check(w.Append(ctx, restoreAt(3, "theft")))
	check(w.Append(ctx, restoreAt(3, "theft"))) // sent again
	fails(t, log.Drop(ctx, eventstore.DropOptions{}), eventstore.ErrBusy)
	check(w.Close(ctx))
	must(log.Prune(ctx, ecs.AtTick(1), eventstore.PruneOptions{DryRun: true}))
	must(log.Prune(ctx, ecs.AtTick(1), eventstore.PruneOptions{}))
	must(log.Prune(ctx, ecs.AtTick(1), eventstore.PruneOptions{})) // nothing is left to do
	must(log.Rewind(ctx, ecs.AtTick(2), eventstore.RewindOptions{KeepAs: "old"}))
	for _, name := range []string{"arena", "old"} {
		check(must(store.Log(ctx, name)).Drop(ctx, eventstore.DropOptions{}))
	}
	want := []string{"arena restore 3 ann: theft", "arena prune -1 bob: tidy", "arena rewind -1 bob: tidy", "arena drop -1 bob: tidy", "old drop -1 bob: tidy"}
	same(t, "all", auditOf(t, store, ""), want)
	same(t, "one name", auditOf(t, store, "arena"), want[:4])
	same(t, "the view", count(t, store, "worldstore.audit WHERE world = 'arena' AND who = 'bob' AND reason = 'tidy'"), 3)
}

func TestNothingIsDoneThatTheAuditCannotRecord(t *testing.T) {
	t.Parallel()
	store, ctx := newStore(t), t.Context()
	log := record(t, store, "arena", eventstore.WriterConfig{}, goldAt(0, 1, 2))
	must(store.Pool().Exec(ctx, "ALTER TABLE worldstore.audit_entry ADD CHECK (false)"))
	w := openWriter(t, store, "arena", eventstore.WriterConfig{})
	restored := w.Append(ctx, restoreAt(3, ""))
	check(w.Close(ctx))
	for _, err := range []error{
		restored,
		failure(log.Prune(ctx, ecs.AtTick(1), eventstore.PruneOptions{})),
		failure(log.Rewind(ctx, ecs.AtTick(1), eventstore.RewindOptions{KeepAs: "old"})),
		log.Drop(ctx, eventstore.DropOptions{}),
	} {
		same(t, "the refusal", stateOf(err), "23514")
	}
	world := must(log.World(ctx))
	same(t, "the ticks", []ecs.Tick{world.First, world.Head}, []ecs.Tick{0, 2})

	for _, reason := range []string{"\xff", "a\x00", strings.Repeat("a", 2001)} {
		fails(t, failure(eventstore.WithReason(ctx, "", reason)), ecs.ErrInvalid, "the reason")
	}
}

func TestMarksHaveTheReasonsOfTheirOwnHistory(t *testing.T) {
	t.Parallel()
	store, ctx := newStore(t), t.Context()
	log := record(t, store, "arena", eventstore.WriterConfig{}, goldAt(0))
	w := openWriter(t, store, "arena", eventstore.WriterConfig{})
	check(w.Append(ctx, append(restoreAt(1, "shared"), restoreAt(2, "the parent's")...)))
	must(log.Fork(ctx, "fork", ecs.AtTick(1)))
	check(openWriter(t, store, "fork", eventstore.WriterConfig{}).Append(ctx, restoreAt(2, "the fork's")))
	for name, last := range map[string]string{"arena": "the parent's", "fork": "the fork's"} {
		var reasons []string
		for _, mark := range must(must(store.Log(ctx, name)).Activity(ctx, eventstore.ActivityQuery{})).Marks {
			reasons = append(reasons, mark.Reason)
		}
		same(t, name, reasons, []string{"shared", last})
	}
}

func TestALongAuditIsReadWhole(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	must(store.Pool().Exec(t.Context(), `INSERT INTO worldstore.audit_entry (family, world, time, name, action, who, reason)
		SELECT 1, 1, now(), 'arena', 'prune', 'ann', '' FROM generate_series(1, 2001)`))
	same(t, "entries of one instant", len(auditOf(t, store, "arena")), 2001)
}
