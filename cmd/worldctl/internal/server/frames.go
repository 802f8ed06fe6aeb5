package server

import (
	"sync"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/savefile"
)

// sharedFrames encodes a frame once for all the streams that are sending it. A
// frame is as large as its world, and a client may take a minute to refuse it.
type sharedFrames struct {
	mu     sync.Mutex
	frames map[*ecs.State]*sharedFrame
}

type sharedFrame struct {
	text    func() []byte
	senders int
}

// encode returns a line's text, which the caller must not change, and a function to call once it is sent.
func (s *sharedFrames) encode(line ecs.Line) (text []byte, sent func()) {
	if line.Frame == nil {
		return savefile.AppendLine(nil, line), func() {}
	}
	s.mu.Lock()
	frame := s.frames[line.Frame]
	if frame == nil {
		frame = &sharedFrame{text: sync.OnceValue(func() []byte { return savefile.AppendLine(nil, line) })}
		s.frames[line.Frame] = frame
	}
	frame.senders++
	s.mu.Unlock()
	return frame.text(), func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if frame.senders--; frame.senders == 0 {
			delete(s.frames, line.Frame)
		}
	}
}
