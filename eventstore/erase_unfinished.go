package eventstore

import (
	"context"
	"encoding/json"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
	"github.com/worldstore/worldstore/internal/erase"
)

// unfinishedErase returns the family's stored plan, or nil.
func (v *view) unfinishedErase(ctx context.Context) (plan *erase.Plan, err error) {
	row, err := v.q.GetErasure(ctx, v.family)
	if err == nil && row.Erasure != nil {
		err = json.Unmarshal([]byte(*row.Erasure), &plan)
	}
	return plan, err
}

func (l privateLog) AsErased(ctx context.Context, state *ecs.State) (*ecs.State, error) {
	return fetch(ctx, l.Log, func(v *view) (*ecs.State, error) {
		plan, err := v.unfinishedErase(ctx)
		if err != nil || plan == nil {
			return state, err
		}
		editor := plan.Editor(l.id.String())
		if editor.Torn(state) {
			return v.loadErased(ctx, state, editor)
		}
		editor.State(state.Tick, state)
		return state, editor.Err
	})
}

// loadErased loads the whole of a state again, with a snapshot and each commit after it edited
// on the way. Edits are idempotent, so it does not matter how far the erase has got.
func (v *view) loadErased(ctx context.Context, torn *ecs.State, editor *erase.Editor) (*ecs.State, error) {
	state, reached, err := v.nearestSnapshot(ctx, int64(torn.Tick), layout.NewFilter(nil, nil))
	if err != nil {
		return nil, err
	}
	editor.State(ecs.Tick(reached), state)
	for reached < int64(torn.Tick) {
		batch, commits, err := v.readBatch(ctx, reached+1, int64(torn.Tick))
		if err != nil {
			return nil, err
		}
		for _, commit := range commits {
			edited, _ := editor.Commit(commit)
			state.Apply(edited)
		}
		reached = batch.To
	}
	state.Tick, state.Version = torn.Tick, torn.Version
	return state, editor.Err
}
