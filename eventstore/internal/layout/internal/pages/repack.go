package pages

import "github.com/worldstore/worldstore/ecs"

// Repack returns a page that holds some events of another, in the order in which they were
// read, with [ColumnPage.ForSQL]. They keep their numbers, so the segment's other pages stay valid.
func Repack(number int32, segment Segment, events []Placed) (page *ColumnPage, forSQL string) {
	e := encoders.Get().(*encoder)
	defer encoders.Put(e)
	e.packer.Quick, e.events = false, e.events[:0]

	commits := make([]ecs.Commit, 1, 64)
	commits[0].Tick = ecs.Tick(segment.From)
	places := map[int64]int32{segment.From: 0}
	var parts []part
	var size int64
	for i := range events {
		event := &events[i]
		place, known := places[event.Tick]
		if !known {
			place = int32(len(commits))
			commits, places[event.Tick] = append(commits, ecs.Commit{Tick: ecs.Tick(event.Tick)}), place
		}
		if i == 0 || event.Component != events[i-1].Component {
			parts = append(parts, part{component: Escape(event.Component)})
		}
		last := &parts[len(parts)-1]
		startsRun := len(last.events) == 0 || event.Entity != events[i-1].Entity
		last.events = append(last.events, source{commit: place, seq: int32(event.Seq), startsRun: startsRun})
		e.events, size = append(e.events, event.Event), size+int64(len(event.Data))
	}
	page = e.encode(commits, parts, len(events))
	page.Number, page.Size = number, size
	return page, shapesForSQL(e.shapes.list)
}
