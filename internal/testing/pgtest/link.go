package pgtest

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"regexp"
	"sync"
	"sync/atomic"
	"time"
)

const (
	chunkBytes = 64 << 10
	// chunksInFlight bounds what a delayed connection holds, in each direction.
	chunksInFlight = 1024
)

// link is one client's connection through a [Proxy].
type link struct {
	proxy          *Proxy
	client, server net.Conn
	released       atomic.Pointer[HeldCommit]
	done           chan struct{}
	once           sync.Once
}

func (l *link) cut() {
	l.once.Do(func() {
		close(l.done)
		_ = l.client.Close()
		_ = l.server.Close()
	})
}

func (l *link) run() {
	l.proxy.wg.Go(func() {
		_ = l.forwardRequests()
		// The server still works through what it has been sent, as on a real network.
		_ = l.server.(interface{ CloseWrite() error }).CloseWrite()
	})
	_ = l.forwardReplies()
	l.cut()
}

var commitStatement = regexp.MustCompile(`(?i)(^|;)\s*commit\s*(;|$)`)

// forwardRequests passes on the client's messages, and holds a COMMIT when asked
// to. That may be a simple query or a prepared statement in a pipeline.
func (l *link) forwardRequests() error {
	in, out := l.delayed(l.client), bufio.NewWriterSize(l.server, chunkBytes)
	defer func() { _ = out.Flush() }()
	startup, err := readMessage(in, 0)
	if err != nil {
		return err
	}
	_, _ = out.Write(startup) // a bufio.Writer keeps its error for Flush

	commits := map[string]bool{} // by the name of the prepared statement
	for {
		if in.Buffered() == 0 {
			if err := out.Flush(); err != nil {
				return err
			}
		}
		message, err := readMessage(in, 1)
		if err != nil {
			return err
		}
		first, rest, _ := bytes.Cut(message[5:], []byte{0})
		second, _, _ := bytes.Cut(rest, []byte{0})
		if message[0] == 'P' {
			commits[string(first)] = commitStatement.Match(second)
		}
		if message[0] == 'Q' && commitStatement.Match(first) || message[0] == 'B' && commits[string(second)] {
			if h := l.proxy.hold.Swap(nil); h != nil {
				_ = out.Flush()
				if message, err = l.holdBack(h, in, message); err != nil {
					return err
				}
			}
		}
		_, _ = out.Write(message)
	}
}

// holdBack reads to the end of the request that message begins, and returns it
// once it is released.
func (l *link) holdBack(h *HeldCommit, in *bufio.Reader, message []byte) (request []byte, err error) {
	for request = message; message[0] != 'Q' && message[0] != 'S'; request = append(request, message...) {
		if message, err = readMessage(in, 1); err != nil {
			l.proxy.hold.CompareAndSwap(nil, h)
			return nil, err
		}
	}
	h.link = l
	close(h.held)
	select {
	case <-h.release:
		l.released.Store(h)
		return request, nil
	case <-l.done:
		return nil, net.ErrClosed
	}
}

// forwardReplies passes on the server's messages. It ignores a client that has
// gone, because only the server may end a transaction whose COMMIT is held.
func (l *link) forwardReplies() error {
	in, out := l.delayed(l.server), bufio.NewWriterSize(l.client, chunkBytes)
	defer func() { _ = out.Flush() }()
	for {
		message, err := readMessage(in, 1)
		if err != nil {
			return err
		}
		if message[0] == 'C' && string(message[5:]) == "COMMIT\x00" {
			if lost := l.proxy.loseReply.Swap(nil); lost != nil {
				close(*lost)
				return nil
			}
		}
		if message[0] == 'Z' {
			if h := l.released.Swap(nil); h != nil {
				close(h.settled)
			}
		}
		_, _ = out.Write(message)
		if in.Buffered() == 0 {
			_ = out.Flush()
		}
	}
}

// readMessage reads one message of PostgreSQL's protocol: a type of typeBytes
// bytes (only a connection's first message has none), a length, and a body.
func readMessage(in *bufio.Reader, typeBytes int) ([]byte, error) {
	header, err := in.Peek(typeBytes + 4)
	if err != nil {
		return nil, err
	}
	length := binary.BigEndian.Uint32(header[typeBytes:])
	if length < 4 || length > 1<<30 {
		return nil, fmt.Errorf("message of %d bytes", length)
	}
	message := make([]byte, typeBytes+int(length))
	_, err = io.ReadFull(in, message)
	return message, err
}

// delayed reads conn eagerly, and gives out each chunk when its delay has passed.
func (l *link) delayed(conn net.Conn) *bufio.Reader {
	chunks := make(chan chunk, chunksInFlight)
	l.proxy.wg.Go(func() {
		defer close(chunks)
		buffer := make([]byte, chunkBytes)
		for {
			n, err := conn.Read(buffer)
			if err != nil {
				return
			}
			select {
			case chunks <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(time.Duration(l.proxy.delay.Load()))}:
			case <-l.done:
				return
			}
		}
	})
	return bufio.NewReaderSize(&delayLine{chunks: chunks, done: l.done}, chunkBytes)
}

type chunk struct {
	data []byte
	due  time.Time
}

type delayLine struct {
	chunks <-chan chunk
	done   <-chan struct{}
	rest   []byte
}

func (d *delayLine) Read(p []byte) (int, error) {
	if len(d.rest) == 0 {
		next, ok := <-d.chunks
		if !ok {
			return 0, io.EOF
		}
		if wait := time.Until(next.due); wait > 0 {
			select {
			case <-time.After(wait):
			case <-d.done:
				return 0, net.ErrClosed
			}
		}
		d.rest = next.data
	}
	n := copy(p, d.rest)
	d.rest = d.rest[n:]
	return n, nil
}
