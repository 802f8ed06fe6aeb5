package eventstore

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"os"
	"os/user"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
	"github.com/worldstore/worldstore/internal/dbsqlc"
)

const (
	maxAuditText = 2000
	auditPage    = 1000
)

// Action is something that an operator does to a world, as the audit keeps it.
type Action struct {
	Name   string // such as "restore" or "drop"
	Who    string
	Reason string // "" if none was given
}

type actionKey struct{}

// WithReason returns a context that tells the audit who acts, and why. It applies to
// every restore, merge, upgrade, rewind, prune, drop and the like that is called with it.
// An empty who, like a context without one, stands for the operating system's user.
// Each text may have up to 2,000 bytes of UTF-8.
func WithReason(ctx context.Context, who, reason string) (context.Context, error) {
	action := Action{Who: who, Reason: reason}
	if err := action.check(); err != nil {
		return ctx, err
	}
	return context.WithValue(ctx, actionKey{}, action), nil
}

// NewAction returns the action of that name by whoever [WithReason] gave ctx, for [Entry.Action].
func NewAction(ctx context.Context, name string) Action {
	given, _ := ctx.Value(actionKey{}).(Action)
	return Action{Name: name, Who: cmp.Or(given.Who, systemUser()), Reason: given.Reason}
}

var systemUser = sync.OnceValue(func() string {
	if current, err := user.Current(); err == nil && current.Username != "" {
		return strings.ToValidUTF8(current.Username, "?")
	}
	return fmt.Sprintf("uid %d", os.Getuid()) // as in a container with no list of users
})

func (a Action) check() error {
	for _, field := range [][2]string{{"the action", a.Name}, {"who", a.Who}, {"the reason", a.Reason}} {
		if what, text := field[0], field[1]; len(text) > maxAuditText {
			return errorf(ecs.ErrInvalid, "%s has %d bytes, and the audit takes up to %d", what, len(text), maxAuditText)
		} else if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
			return errorf(ecs.ErrInvalid, "%s must be UTF-8 text with no NUL", what)
		}
	}
	return nil
}

// audit records an action on the view's world, which stands or falls with the view's transaction. "" is no action.
func (v *view) audit(ctx context.Context, action string) error {
	if action == "" {
		return nil
	}
	return v.log.addAudit(ctx, v.transaction, NewAction(ctx, action), nil)
}

// addAudit writes an action's row. made is its commit, if it makes one.
func (l *Log) addAudit(ctx context.Context, t transaction, a Action, made *layout.Header) error {
	row := dbsqlc.AddAuditEntryParams{Family: l.id.family, World: l.id.world, Name: l.name, Action: a.Name, Who: a.Who, Reason: a.Reason}
	if made != nil {
		row.Tick, row.CommitTime = &made.Tick, &made.Time
	}
	return t.q.AddAuditEntry(ctx, row)
}

// AuditEntry is an action that was carried out.
type AuditEntry struct {
	Action
	Time  time.Time // by the database's clock
	World string    // its name at the time
	Tick  ecs.Tick  // of the commit that the action made, or -1
}

// Audit yields, oldest first, the actions on every world that ever had a name, or on all
// worlds if the name is "". A dry run, a failure and a call that changed nothing leave no entry.
func (s *Store) Audit(ctx context.Context, world string) iter.Seq2[AuditEntry, error] {
	return func(yield func(AuditEntry, error) bool) {
		if world != "" && checkLabel("world", world) != nil {
			return
		}
		var last dbsqlc.WorldstoreAuditEntry
		for last.ID.Valid = true; ; {
			rows, err := s.queries.ListAudit(ctx, world, last.Time, last.ID, auditPage)
			if err != nil {
				yield(AuditEntry{}, fmt.Errorf("read the audit: %w", classify(ctx, err)))
				return
			}
			for _, row := range rows {
				tick := ecs.Tick(*cmp.Or(row.Tick, new(int64(-1))))
				if !yield(AuditEntry{Action{row.Action, row.Who, row.Reason}, row.Time, row.Name, tick}, nil) {
					return
				}
				last = row
			}
			if len(rows) < auditPage {
				return
			}
		}
	}
}

// explainMarks adds who and why to the marks whose commits the audit knows.
func (v *view) explainMarks(ctx context.Context, marks []ActivityMark) error {
	byTick, ticks := map[int64]*ActivityMark{}, []int64(nil)
	for i := range marks {
		tick := int64(marks[i].Tick)
		byTick[tick], ticks = &marks[i], append(ticks, tick)
	}
	if len(ticks) == 0 {
		return nil
	}
	rows, err := v.q.AuditAtTicks(ctx, v.family, ticks)
	for _, row := range rows {
		if row.World != v.row.World { // a relative's commit, which this world may or may not have inherited
			own, err := v.commitAt(ctx, *row.Tick)
			if err != nil {
				return err
			}
			if own.Source == v.row.World || !own.Time.Equal(*row.CommitTime) {
				continue
			}
		}
		mark := byTick[*row.Tick]
		mark.World, mark.Who, mark.Reason = row.Name, row.Who, row.Reason
	}
	return err
}
