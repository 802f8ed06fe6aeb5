package eventstore_test

import (
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/jsontext"
)

func TestOnlyThePlainTicksOfAPromisedWriterAreNotParsed(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	w := must(newStore(t).OpenWriter(jsontext.Promise(ctx), "w", eventstore.WriterConfig{Create: true}))
	defer w.Close(ctx)
	spaced := []ecs.Event{{Entity: "1", Component: "Bag", Data: "[1, 2]"}}
	fails(t, w.Append(ctx, entriesOf(ecs.Commit{Version: 2, Events: spaced})), ecs.ErrInvalid)
	fails(t, w.Append(ctx, entriesOf(ecs.Commit{Kind: ecs.KindMerge, Events: spaced})), ecs.ErrInvalid)
	check(w.Append(ctx, entriesOf(ecs.Commit{Events: spaced})))
}
