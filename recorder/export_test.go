package recorder

import "time"

// Evict runs a pass of eviction as soon as the encoder allows, and returns how many entities are left.
func (r *Recorder) Evict() (resident int) {
	r.encoder.wait()
	t := r.timeline
	t.mu.Lock()
	defer t.mu.Unlock()
	t.residents.nextPass = time.Time{}
	t.evict()
	return len(t.residents.entities)
}

// Resident reports whether an entity is in memory, loaded or not.
func (r *Recorder) Resident(id string) bool {
	r.encoder.wait()
	return r.timeline.residents.entities[id] != nil
}
