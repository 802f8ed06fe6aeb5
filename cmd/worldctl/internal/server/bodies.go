package server

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/semaphore"
)

// smallBody is the size up to which a body is neither counted nor made to wait, so
// that large uploads never hold up a game's ticks.
const smallBody = 256 << 10

// bodies bounds the memory of all request bodies together.
type bodies struct {
	limit int64 // of one body
	// arrived counts bytes as they come, never as they are announced. A body that does not fit is refused.
	arrived *semaphore.Weighted
	// working counts the unpacked bytes of the bodies being worked on, which take
	// several times their size once parsed. A body that does not fit waits.
	working *semaphore.Weighted
}

func newBodies(limit int64) *bodies {
	room := min(max(limit, DefaultMaxBody), math.MaxInt64/4)
	return &bodies{limit: min(limit, room), arrived: semaphore.NewWeighted(2 * room), working: semaphore.NewWeighted(room)}
}

// read takes the whole body before anything is done with it, so that one that is too
// large or cut short writes nothing, and a slow sender holds no world. Unless it
// fails, the caller must call release when done with the body.
func (b *bodies) read(c *call) (body []byte, release func(), err error) {
	var arrived, working int64
	giveBack := func() {
		b.arrived.Release(arrived)
		b.working.Release(working)
		arrived, working = 0, 0
	}
	defer func() {
		if err != nil {
			giveBack()
		}
	}()
	if c.request.ContentLength > b.limit {
		return nil, nil, b.tooLarge()
	}
	in := io.LimitReader(c.request.Body, b.limit+1)
	var pieces [][]byte
	for size, more := int64(0), true; more; {
		piece, err := io.ReadAll(io.LimitReader(in, smallBody))
		switch size += int64(len(piece)); {
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, nil, refuse(http.StatusRequestTimeout, "timeout", "the body took more than %v to arrive", c.timeout)
		case err != nil:
			return nil, nil, invalid("read the body: %v", err)
		case size > b.limit:
			return nil, nil, b.tooLarge()
		case size <= smallBody:
		case b.arrived.TryAcquire(int64(len(piece))):
			arrived += int64(len(piece))
		default:
			giveBack()
			_, _ = io.Copy(io.Discard, in) // many clients read no answer until they have sent it all
			return nil, nil, errCrowded
		}
		pieces, more = append(pieces, piece), len(piece) == smallBody
	}
	if err := http.NewResponseController(c.w).SetReadDeadline(time.Time{}); err != nil {
		return nil, nil, err
	}
	if size := b.unpackedSize(pieces); size > smallBody {
		ctx, cancel := context.WithTimeout(c.request.Context(), c.timeout)
		defer cancel()
		if b.working.Acquire(ctx, size) != nil {
			return nil, nil, errCrowded
		}
		working = size
	}
	return bytes.Join(pieces, nil), giveBack, nil
}

var errCrowded = refuse(http.StatusServiceUnavailable, "unavailable", "too many large bodies are being received at once; nothing was written, so send it again")

func (b *bodies) tooLarge() error {
	return refuse(http.StatusRequestEntityTooLarge, "too_large", "the body is over %d bytes; send fewer ticks at a time, or see --max-body", b.limit)
}

// unpackedSize measures a body as it will be read, up to the limit. A damaged one
// counts as the limit, and whatever reads it next names the fault.
func (b *bodies) unpackedSize(pieces [][]byte) int64 {
	start := string(pieces[0][:min(4, len(pieces[0]))])
	var in io.Reader = new(net.Buffers(slices.Clone(pieces)))
	var err error
	switch {
	case strings.HasPrefix(start, "\x1f\x8b"):
		in, err = gzip.NewReader(in)
	case start == "\x28\xb5\x2f\xfd", strings.HasSuffix(start, "\x2a\x4d\x18"):
		// A wider window would itself be memory that nothing counts.
		var z *zstd.Decoder
		if z, err = zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20)); err == nil {
			defer z.Close()
			in = z
		}
	}
	if err == nil {
		if size, err := io.Copy(io.Discard, io.LimitReader(in, b.limit)); err == nil {
			return size
		}
	}
	return b.limit
}
