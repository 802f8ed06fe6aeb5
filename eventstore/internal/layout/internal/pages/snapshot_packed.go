package pages

import (
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/bitpack"
)

// PackValues returns the values of a page as the shapes, slots and bits of a page of events.
// That is smaller than their text, and slower to make and to read.
func PackValues(p StatePage) *ColumnPage {
	events := make([]Placed, 0, p.Count)
	for c := range Values([]StatePage{p}) {
		events = append(events, Placed{Event: ecs.Event{Data: ecs.Value(c.Value)}, Seq: len(events)})
	}
	return Repack(0, Segment{}, events)
}

// UnpackValues returns the text of what [PackValues] made of the values of some entities.
func (r *ColumnReader) UnpackValues(entities, shapes string, slots int32, bits []byte) (string, error) {
	if slots < 0 || slots > mostSlots {
		return "", bitpack.ErrMalformed
	}
	count := strings.Count(entities, string(fieldMark)) + 1
	r.columns = sized(r.columns, firstSlotColumn+2*int(slots))
	if err := r.readValues(&ColumnPage{Shapes: shapes, Bits: bits}, count); err != nil {
		return "", err
	}
	r.value = r.value[:0]
	for i := range int64(count) {
		r.value = append(r.appendValue(r.value, i), fieldMark)
	}
	return string(r.value[:len(r.value)-1]), nil
}
