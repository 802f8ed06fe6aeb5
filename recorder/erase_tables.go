package recorder

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/private"
	"github.com/worldstore/worldstore/projection"
)

const projectPrefix = "project:"

func schemasOf(kept []private.Projected, world string) (schemas []string) {
	for _, p := range kept {
		if p.World == world {
			schemas = append(schemas, p.Into)
		}
	}
	return schemas
}

// rebuildProjected goes by the tables, since they outlive a checkpoint that was forgotten or rewound away.
func rebuildProjected(ctx context.Context, store *eventstore.Store, worlds, texts []string) error {
	kept, err := private.ListProjected(ctx, store)
	if err != nil {
		return err
	}
	for _, p := range kept {
		if !slices.Contains(worlds, p.World) {
			continue
		}
		before, err := projection.Statuses(ctx, store, p.World)
		if errors.Is(err, eventstore.ErrNotFound) { // dropped meanwhile
			continue
		} else if err != nil {
			return err
		}
		result, err := projection.Project(ctx, store, p.World, projection.ProjectOptions{Into: p.Into, RunOptions: projection.RunOptions{Rebuild: true}})
		if err == nil && !slices.ContainsFunc(before, func(s projection.Status) bool { return s.Name == result.Name }) {
			err = projection.Forget(ctx, store, p.World, result.Name) // it would hold pruning back
		}
		if err == nil && len(texts) > 0 {
			err = private.DropUnused(ctx, store, p, func(name string) bool {
				return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(name, text) })
			})
		}
		if err != nil {
			return fmt.Errorf("rebuild the tables in %q: %w", p.Into, err)
		}
	}
	return nil
}

func ownReadModels(ctx context.Context, store *eventstore.Store, world string) (names []string, err error) {
	statuses, err := projection.Statuses(ctx, store, world)
	if errors.Is(err, eventstore.ErrNotFound) { // dropped meanwhile
		return nil, nil
	}
	for _, s := range statuses {
		if !strings.HasPrefix(s.Name, projectPrefix) {
			names = append(names, s.Name)
		}
	}
	return names, err
}

// orphanedTables warns of the tables of dropped worlds, which nothing can rebuild.
func orphanedTables(ctx context.Context, store *eventstore.Store, kept []private.Projected) (warnings []string, err error) {
	var schemas []string
	for _, p := range kept {
		if _, err := store.Log(ctx, p.World); errors.Is(err, eventstore.ErrNotFound) {
			schemas = append(schemas, p.Into)
		} else if err != nil {
			return nil, err
		}
	}
	for _, schema := range slices.Compact(schemas) {
		warnings = append(warnings, fmt.Sprintf("the SQL schema %q has rows of a dropped world, which are not erased; drop it, or rebuild it with --match", schema))
	}
	return warnings, nil
}
