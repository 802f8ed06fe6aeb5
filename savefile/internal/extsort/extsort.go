// Package extsort sorts more records than fit in memory.
//
// It is kept over github.com/lanrat/extsort, which limits a chunk in records rather than in bytes.
// On 3 million records of 60 bytes, in chunks of 16 MiB, version 1.5.0 of that took 1.5 times the
// CPU time and 4.5 times the peak memory: 264 MB against 58.
package extsort

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"slices"

	"github.com/worldstore/worldstore/savefile/internal/source"
)

const (
	// fanIn bounds the runs merged at once, and so the read buffers.
	fanIn      = 128
	bufferSize = 64 << 10
	// spanBytes is what a record costs in memory beyond its own bytes.
	spanBytes = 8
)

// Sorter orders records by [bytes.Compare]. It spills to a temporary file
// whenever it holds more than its budget.
type Sorter struct {
	budget int
	arena  []byte
	spans  []span

	file *source.TempFile
	size int64
	runs []run
}

// span locates a record in the arena.
type span struct{ start, end uint32 }

// run locates a sorted sequence of length-prefixed records in the file.
type run struct{ offset, length int64 }

// New returns a Sorter that keeps about budget bytes in memory.
func New(budget int) *Sorter { return &Sorter{budget: budget} }

// Add copies a record into the sorter.
func (s *Sorter) Add(record []byte) error {
	if len(s.arena)+len(record)+spanBytes*len(s.spans) > s.budget {
		if err := s.spill(); err != nil {
			return err
		}
	}
	start := len(s.arena)
	if cap(s.arena)-start < len(record) {
		// Doubling copies a quarter as much as append's own growth.
		s.arena = slices.Grow(s.arena, max(len(record), min(start, s.budget-start)))
	}
	s.arena = append(s.arena, record...)
	s.spans = append(s.spans, span{uint32(start), uint32(len(s.arena))})
	return nil
}

// All yields the records in order. Each is valid only until the next. All may
// be called more than once.
func (s *Sorter) All() iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		if s.file == nil {
			s.held()(yield)
			return
		}
		err := s.spill()
		s.arena, s.spans = nil, nil
		for err == nil && len(s.runs) > fanIn {
			err = s.writeRun(s.merge(s.runs[:fanIn]))
			s.runs = s.runs[fanIn:]
		}
		if err != nil {
			yield(nil, err)
			return
		}
		s.merge(s.runs)(yield)
	}
}

// Close releases the memory and the temporary file.
func (s *Sorter) Close() {
	if s.file != nil {
		s.file.Release()
	}
	*s = Sorter{budget: s.budget}
}

// held yields the records that are in memory, in order.
func (s *Sorter) held() iter.Seq2[[]byte, error] {
	slices.SortFunc(s.spans, func(a, b span) int {
		return bytes.Compare(s.arena[a.start:a.end], s.arena[b.start:b.end])
	})
	return func(yield func([]byte, error) bool) {
		for _, at := range s.spans {
			if !yield(s.arena[at.start:at.end], nil) {
				return
			}
		}
	}
}

func (s *Sorter) spill() error {
	if len(s.spans) == 0 {
		return nil
	}
	if s.file == nil {
		file, err := source.NewTempFile()
		if err != nil {
			return err
		}
		s.file = file
	}
	err := s.writeRun(s.held())
	s.arena, s.spans = s.arena[:0], s.spans[:0]
	return err
}

func (s *Sorter) writeRun(records iter.Seq2[[]byte, error]) error {
	w := bufio.NewWriterSize(s.file, bufferSize)
	start := s.size
	var prefix []byte
	for record, err := range records {
		if err != nil {
			return err
		}
		prefix = binary.AppendUvarint(prefix[:0], uint64(len(record)))
		_, _ = w.Write(prefix) // A bufio.Writer keeps its first error for the next call.
		if _, err := w.Write(record); err != nil {
			return source.TempFileError(err)
		}
		s.size += int64(len(prefix) + len(record))
	}
	if err := w.Flush(); err != nil {
		return source.TempFileError(err)
	}
	s.runs = append(s.runs, run{start, s.size - start})
	return nil
}

func (s *Sorter) merge(runs []run) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		var open []*cursor // the one with the least record is last
		advance := func(c *cursor) bool {
			err := c.advance()
			if err == nil {
				i, _ := slices.BinarySearchFunc(open, c, func(a, b *cursor) int { return bytes.Compare(b.record, a.record) })
				open = slices.Insert(open, i, c)
			} else if !errors.Is(err, io.EOF) {
				yield(nil, source.TempFileError(err))
				return false
			}
			return true
		}
		for _, r := range runs {
			if !advance(&cursor{in: bufio.NewReaderSize(io.NewSectionReader(s.file, r.offset, r.length), bufferSize)}) {
				return
			}
		}
		for len(open) > 0 {
			least := open[len(open)-1]
			if open = open[:len(open)-1]; !yield(least.record, nil) || !advance(least) {
				return
			}
		}
	}
}

// cursor is the next record of one run.
type cursor struct {
	in     *bufio.Reader
	record []byte
}

func (c *cursor) advance() error {
	n, err := binary.ReadUvarint(c.in)
	if err != nil {
		return err
	}
	c.record = slices.Grow(c.record[:0], int(n))[:n]
	_, err = io.ReadFull(c.in, c.record)
	return err
}
