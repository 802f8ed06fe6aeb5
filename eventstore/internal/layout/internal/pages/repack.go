package pages

import "slices"

// Repack returns a page that holds some events of another, in the order in which they were
// read. They keep their numbers, so the segment's other pages stay valid.
func Repack(number int32, segment Segment, events []Placed) *ColumnPage {
	e := encoders.Get().(*encoder)
	defer encoders.Put(e)
	e.packer.Quick, e.events, e.columns[tickColumn] = false, e.events[:0], e.columns[tickColumn][:0]

	var parts []part
	var size int64
	for i := range events {
		event := &events[i]
		if i == 0 || event.Component != events[i-1].Component {
			parts = append(parts, part{component: Escape(event.Component)})
		}
		last := &parts[len(parts)-1]
		startsRun := len(last.events) == 0 || event.Entity != events[i-1].Entity
		last.events = append(last.events, source{seq: int32(event.Seq), startsRun: startsRun})
		e.events, size = append(e.events, event.Event), size+int64(len(event.Data))
		e.columns[tickColumn] = append(e.columns[tickColumn], event.Tick-segment.From)
	}
	page := e.encode(parts)
	page.Number, page.Size, page.Bits = number, size, slices.Clone(page.Bits) // the encoder keeps its buffer
	e.shapes = dictionary{}
	return page
}
