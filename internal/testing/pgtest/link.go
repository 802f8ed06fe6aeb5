package pgtest

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/worldstore/worldstore/internal/base/retry"
)

const bufferBytes = 64 << 10

// link is one client's connection through a [Proxy].
type link struct {
	proxy          *Proxy
	client, server net.Conn
	released       atomic.Pointer[HeldCommit]
	ctx            context.Context // ends when the link is cut
	cancel         func()
}

func (l *link) cut() {
	l.cancel()
	_ = l.client.Close()
	_ = l.server.Close()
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
	in, out := l.buffer(l.client, l.server)
	startup, err := readMessage(in, 0)
	if err != nil {
		return err
	}
	_, _ = out.Write(startup)

	commits := map[string]bool{} // by the name of the prepared statement
	for {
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
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

// forwardReplies passes on the server's messages. It ignores a client that has
// gone, because only the server may end a transaction whose COMMIT is held.
func (l *link) forwardReplies() error {
	in, out := l.buffer(l.server, l.client)
	for {
		message, err := readMessage(in, 1)
		if err != nil {
			return err
		}
		if message[0] == 'C' && string(message[5:]) == "COMMIT\x00" {
			if lost := l.proxy.loseReply.Swap(nil); lost != nil {
				_ = out.Flush()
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

// buffer returns the two ends of one direction of the link. What has been written
// to out is sent whenever in has to wait, and what in reads arrives after the proxy's delay.
func (l *link) buffer(from, to net.Conn) (in *bufio.Reader, out *bufio.Writer) {
	out = bufio.NewWriterSize(to, bufferBytes)
	return bufio.NewReaderSize(readFunc(func(p []byte) (int, error) {
		_ = out.Flush() // whoever reads the other direction sees a broken connection too
		n, err := from.Read(p)
		if delay := time.Duration(l.proxy.delay.Load()); err == nil && delay > 0 && retry.Sleep(l.ctx, delay) != nil {
			return 0, net.ErrClosed
		}
		return n, err
	}), bufferBytes), out
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }
