package pages

import (
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/bitpack"
)

// Choice says which events of a page to read. A nil set of names means all.
type Choice struct {
	From, To           int64 // ticks
	Entities           func(id string) bool
	Components, Actors map[string]bool
	// Latest leaves out an event if a later one in the range has the same entity and component.
	Latest bool
}

// ColumnReader reads pages of format 2. It keeps its buffers from one to the next.
type ColumnReader struct {
	columns                  [][]int64
	entities, actors, shapes []string
	value                    []byte
	values                   Arena
}

// Read visits the chosen events of a page, each valid until the next, and
// counts those in the range of ticks for the chosen entities and components.
func (r *ColumnReader) Read(p *ColumnPage, segment Segment, c Choice, visit func(*Placed)) (count int, err error) {
	components := strings.Split(p.Components, string(fieldMark))
	if err := r.readRuns(p, len(components)); err != nil {
		return 0, err
	}
	starts, ticks, unpacked := r.columns[startColumn], r.columns[tickColumn], false
	var e Placed
	for n, component := range components {
		if e.Component = Unescape(component); c.Components != nil && !c.Components[e.Component] {
			continue
		}
		for run := p.Runs[n]; run < p.Runs[n+1]; run++ {
			if e.Entity = Unescape(r.entities[run]); c.Entities != nil && !c.Entities(e.Entity) {
				continue
			}
			start, end := starts[run], starts[run+1]
			for start < end && segment.From+ticks[start] < c.From {
				start++
			}
			for start < end && segment.From+ticks[end-1] > c.To {
				end--
			}
			if count += int(end - start); c.Latest {
				start = max(start, end-1)
			}
			if start < end && !unpacked {
				if unpacked, err = true, r.readValues(p, len(ticks)); err != nil {
					return 0, err
				}
			}
			for i := start; i < end; i++ {
				if e.Actor = r.actors[r.columns[actorColumn][i]]; c.Actors == nil || c.Actors[e.Actor] {
					e.Tick, e.Seq, e.Data = segment.From+ticks[i], int(r.columns[seqColumn][i]), r.spell(i)
					visit(&e)
				}
			}
		}
	}
	return count, nil
}

// readRuns unpacks what it takes to choose events: whose they are, and their ticks.
func (r *ColumnReader) readRuns(p *ColumnPage, components int) (err error) {
	r.entities = splitEnded(r.entities, p.Entities)
	if len(p.Slots) != components || slices.Min(p.Slots) < 0 || slices.Max(p.Slots) > mostSlots ||
		len(p.Runs) != components+1 || !slices.IsSorted(p.Runs) || p.Runs[0] != 0 || int(p.Runs[components]) != len(r.entities) {
		return bitpack.ErrMalformed
	}
	r.columns = sized(r.columns, firstSlotColumn+2*int(slices.Max(p.Slots)))
	starts, err := bitpack.Unpack(r.columns[startColumn], p.Bits, startColumn, len(r.entities)+1)
	if err != nil || starts[0] != 0 || !slices.IsSorted(starts) {
		return bitpack.ErrMalformed
	}
	r.columns[startColumn] = starts
	r.columns[tickColumn], err = bitpack.Unpack(r.columns[tickColumn], p.Bits, tickColumn, int(starts[len(starts)-1]))
	return err
}

func (r *ColumnReader) readValues(p *ColumnPage, events int) (err error) {
	for c := seqColumn; c < len(r.columns); c++ {
		if r.columns[c], err = bitpack.Unpack(r.columns[c], p.Bits, c, events); err != nil {
			return err
		}
	}
	r.actors = splitEnded(r.actors, string(fieldMark)+p.Actors)
	for n, actor := range r.actors {
		r.actors[n] = Unescape(actor)
	}
	if r.shapes, err = splitEdited(r.shapes, p.Shapes); err != nil {
		return err
	}
	for i := range events {
		if uint64(r.columns[actorColumn][i]) >= uint64(len(r.actors)) || uint64(r.columns[shapeColumn][i]) >= uint64(len(r.shapes)) || r.columns[seqColumn][i] < 0 {
			return bitpack.ErrMalformed
		}
	}
	return nil
}

// spell returns an event's value.
func (r *ColumnReader) spell(event int64) ecs.Value {
	if shape := r.shapes[r.columns[shapeColumn][event]]; len(r.columns) == firstSlotColumn || strings.IndexByte(shape, numberMark) < 0 {
		return ecs.Value(shape)
	}
	r.value = r.appendValue(r.value[:0], event)
	return ecs.Value(r.values.Keep(r.value))
}

// appendValue puts an event's numbers back into its shape.
func (r *ColumnReader) appendValue(value []byte, event int64) []byte {
	shape := r.shapes[r.columns[shapeColumn][event]]
	for c := firstSlotColumn; c < len(r.columns); c += 2 {
		mark := strings.IndexByte(shape, numberMark)
		if mark < 0 {
			break
		}
		value = appendDecimal(append(value, shape[:mark]...), r.columns[c][event], r.columns[c+1][event])
		shape = shape[mark+1:]
	}
	return append(value, shape...)
}
