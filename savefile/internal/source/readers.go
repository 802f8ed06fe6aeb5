package source

import (
	"bufio"
	"context"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"

	"github.com/worldstore/worldstore/internal/base/charset"
	"github.com/worldstore/worldstore/internal/base/panics"
)

// interruptible lets a context end a Read that is blocked on a pipe or a
// socket. It also repeats its first error, which bufio reports only once.
type interruptible struct {
	ctx context.Context
	r   io.Reader
	// buf receives each read, since an abandoned one must not write to the caller's.
	buf []byte
	err error
}

func (in *interruptible) Read(p []byte) (int, error) {
	if in.err == nil {
		in.err = in.ctx.Err()
	}
	if in.err != nil {
		return 0, in.err
	}
	var n int
	done, buf := make(chan error, 1), in.buf[:min(len(p), len(in.buf))]
	go func() {
		done <- panics.Catch(func() (err error) {
			n, err = in.r.Read(buf)
			return err
		})
	}()
	select {
	case in.err = <-done:
		return copy(p, buf[:n]), in.err
	case <-in.ctx.Done():
		in.err = in.ctx.Err()
		return 0, in.err
	}
}

// decompressed tells damaged data from a failure to read it.
type decompressed struct {
	format string
	r      io.Reader
	in     *interruptible
	err    error
}

func (d *decompressed) Read(p []byte) (n int, err error) {
	if d.err == nil {
		d.err = d.in.ctx.Err() // A little input can unpack to a lot.
	}
	if d.err == nil {
		n, err = d.r.Read(p)
		d.err = d.explain(err)
	}
	return n, d.err
}

func (d *decompressed) explain(err error) error {
	switch {
	case err == nil, errors.Is(err, io.EOF):
		return err
	case d.in.err != nil && !errors.Is(d.in.err, io.EOF):
		return d.in.err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return Errorf(0, "the %s data is cut short", d.format)
	}
	return Errorf(0, "cannot unpack the %s data: %w", d.format, err)
}

// decoded tells damaged text from a failure to read it.
type decoded struct{ r io.Reader }

func (d decoded) Read(p []byte) (int, error) {
	n, err := d.r.Read(p)
	if errors.Is(err, charset.ErrDamaged) {
		err = &Error{Err: err}
	}
	return n, err
}

// ErrTooLarge reports more input than the caller allows.
var ErrTooLarge = errors.New("the input is too large")

// capped fails at the first byte past its limit.
type capped struct {
	r           io.Reader
	read, limit int64
}

func (c *capped) Read(p []byte) (n int, err error) {
	if c.read <= c.limit {
		room := c.limit - c.read
		n, err = c.r.Read(p)
		if c.read += int64(n); c.read <= c.limit {
			return n, err
		}
		n = int(room)
	}
	return n, Errorf(0, "%w: the limit is %d bytes, uncompressed", ErrTooLarge, c.limit)
}

// gzipMembers reads concatenated gzip streams. gzip.Reader can too, but it holds
// the end of one back until the next arrives, which would stall a live pipe.
type gzipMembers struct {
	in       *bufio.Reader
	z        gzip.Reader
	inMember bool
}

func (g *gzipMembers) Read(p []byte) (int, error) {
	for {
		if !g.inMember {
			if err := g.z.Reset(g.in); err != nil {
				return 0, err
			}
			g.z.Multistream(false)
		}
		n, err := g.z.Read(p)
		if g.inMember = !errors.Is(err, io.EOF); g.inMember {
			return n, err
		}
		if n > 0 {
			return n, nil
		}
	}
}
