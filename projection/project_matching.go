package projection

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/errkind"
	"github.com/worldstore/worldstore/internal/base/glob"
	"github.com/worldstore/worldstore/internal/base/retry"
	"github.com/worldstore/worldstore/internal/read"
	"github.com/worldstore/worldstore/projection/internal/tables"
)

// matchingPause is how long a following [ProjectMatching] waits before it lists the worlds again.
const matchingPause = time.Second

// ProjectMatching is [Project] for every world whose name fits a glob, into one set of tables that
// start with the column world. It returns the results by world, also those so far after an error.
//
// Each world has its own checkpoint and transactions, and is in its own head's version unless options
// give a schema; the store's log gets a warning if those differ. Tables and columns are never dropped.
// The rows of a world that has been dropped stay until options ask for a rebuild.
//
// When following, it looks for commits and for new worlds once a second. Otherwise a pattern that fits
// no world is [eventstore.ErrNotFound].
func ProjectMatching(ctx context.Context, store *eventstore.Store, pattern string, options ProjectOptions) (map[string]ProjectResult, error) {
	if err := tables.CheckSchema(options.Into); err != nil {
		return nil, err
	}
	m := matchingRun{store: store, pattern: pattern, options: options, results: map[string]ProjectResult{}, ids: map[string]eventstore.WorldID{}}
	m.options.Follow = false
	for outage := (read.Pauses{}); ; {
		err := m.pass(ctx)
		switch {
		case !options.Follow && err == nil && len(m.results) == 0:
			return nil, errkind.Errorf(eventstore.ErrNotFound, "no world matches %q", pattern)
		case !options.Follow:
			return m.results, err
		case errors.Is(err, eventstore.ErrUnavailable):
			err = outage.Wait(ctx, store, err, "match", pattern)
		case err == nil:
			outage, err = read.Pauses{}, retry.Sleep(ctx, matchingPause)
		}
		if err != nil {
			return m.results, err
		}
	}
}

// matchingRun is one call of [ProjectMatching].
type matchingRun struct {
	store   *eventstore.Store
	pattern string
	options ProjectOptions // for one world

	results map[string]ProjectResult
	ids     map[string]eventstore.WorldID // of the worlds behind the results
	warned  bool
}

// pass projects the matching worlds that have changed since their last result.
func (m *matchingRun) pass(ctx context.Context) error {
	worlds, err := m.store.Worlds(ctx)
	if err != nil {
		return err
	}
	for _, w := range worlds {
		if !glob.Match(m.pattern, w.Name) || m.ids[w.Name] == w.ID && (w.Empty || m.results[w.Name].Tick == w.Head) {
			continue
		}
		result, err := project(ctx, m.store, &tables.Target{Schema: m.options.Into, World: w.Name, Match: m.pattern}, m.options)
		if errors.Is(err, eventstore.ErrNotFound) { // dropped since it was listed
			continue
		} else if err != nil {
			return err
		}
		m.results[w.Name], m.ids[w.Name] = result, w.ID
	}
	m.warnOfMixedVersions()
	if !m.options.Rebuild || len(m.results) == 0 {
		return nil
	}
	target := tables.Target{Schema: m.options.Into, Match: m.pattern}
	err = pgx.BeginFunc(ctx, m.store.Pool(), func(tx pgx.Tx) error { return target.KeepOnly(ctx, tx, slices.Collect(maps.Keys(m.results))) })
	if err != nil {
		return fmt.Errorf("delete the rows of dropped worlds from %q: %w", m.options.Into, markOutage(ctx, err))
	}
	m.options.Rebuild = false
	return nil
}

func (m *matchingRun) warnOfMixedVersions() {
	versions := map[int]bool{}
	for _, r := range m.results {
		if r.Tick >= 0 {
			versions[r.Version] = true
		}
	}
	if len(versions) > 1 && !m.warned {
		m.warned = true
		m.store.Logger().Warn("the tables mix worlds of different versions; give a schema to upcast them all", "versions", slices.Sorted(maps.Keys(versions)))
	}
}
