package pages

import (
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/bitpack"
)

// PackValues returns the values of a page as the shapes, slots and bits of a page of events.
// That is smaller than their text, and slower to make and to read.
func PackValues(p StatePage) *ColumnPage {
	e := encoders.Get().(*encoder)
	defer encoders.Put(e)
	e.packer.Quick = false
	events, sources := make([]ecs.Event, 0, p.Count), make([]source, 0, p.Count)
	for c := range Values([]StatePage{p}) {
		sources = append(sources, source{seq: int32(len(events)), startsRun: len(events) == 0})
		events = append(events, ecs.Event{Data: ecs.Value(c.Value)})
	}
	commits, parts := []ecs.Commit{{Events: events}}, []part{{events: sources}}
	e.gather(commits, parts)
	packed := e.encode(commits, parts, len(sources))
	packed.Bits = append([]byte(nil), packed.Bits...) // the encoder keeps its buffer
	e.shapes = dictionary{}
	return packed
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
