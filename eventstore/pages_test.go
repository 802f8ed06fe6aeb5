package eventstore_test

import (
	"fmt"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

func TestPagesOfFormat1AreReadAndChecked(t *testing.T) {
	t.Parallel()
	ctx, store, packed := t.Context(), connect(t, pgtest.Format1(t)), eventstore.WriterConfig{Packed: true}
	history := randomHistory(1, 0, 60, 1000, 60)
	must(record(t, store, "w", packed, history).Compact(ctx, ecs.Head()))
	same(t, "pages of format 2", count(t, store, "worldstore.column_page"), 0)
	checkWorld(t, store, "w", history)

	for i, h := range []harm{
		{"DELETE FROM worldstore.event_page WHERE MINE", 10, "page is missing"},
		{"DELETE FROM worldstore.segment WHERE MINE", 10, "missing"},
		{"UPDATE worldstore.event_page SET body = replace(body, 'Gold', 'Mold') WHERE MINE", 10, "checksum"},
		{copyOf("event_page", "true", "from_entity = '5'"), 10, "checksum"},
		{"UPDATE worldstore.event_page SET body_sql = '' WHERE MINE", 10, "SQL reads"},
	} {
		log := record(t, store, fmt.Sprint(i), packed, transfers(10, 20))
		h.do(t, store, log.Name())
		h.isReported(t, must(log.Verify(ctx, eventstore.VerifyOptions{})).Problems)
	}
}

// A read for a few entities or components fetches only their pages.
func TestAFilteredReadNoticesAMissingPage(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), newStore(t)
	log := record(t, store, "w", eventstore.WriterConfig{Packed: true}, goldAt(1, 2))
	alter(t, store, "DELETE FROM worldstore.column_page")
	for _, filter := range []eventstore.Filter{{Entities: []string{"1"}}, {Components: []string{"Gold"}}} {
		fails(t, failure(log.State(ctx, ecs.Head(), filter)), eventstore.ErrCorrupt, "page is missing")
	}
}
