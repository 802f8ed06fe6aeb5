package layout

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
)

// randomHeaders returns headers in which each field strays from the usual once in that many.
func randomHeaders(seed uint64, count, once int) (headers []Header) {
	r := rand.New(rand.NewPCG(seed, 0))
	stray := func(bits int) int64 {
		if r.IntN(once) > 0 {
			return 0
		}
		return r.Int64N(1 << (1 + r.IntN(bits)))
	}
	texts := []ecs.Value{"", "null", `{"é":[1.50,"\u001f"]}`}
	h := Header{Source: 3, Version: 2, Tick: stray(62), Time: time.Unix(r.Int64N(3e11)-6e10, 0).UTC()}
	for range count {
		h.Previous, h.Tick = h.Tick-stray(1), h.Tick+1+stray(50)
		h.Time = h.Time.Add(time.Duration(16000+stray(40)-stray(40)) * time.Microsecond)
		h.MaxTime = h.Time.Add(time.Duration(stray(50)) * time.Microsecond)
		h.Kind, h.Inputs, h.Meta = ecs.Kind(packedKinds[stray(8)%3]), texts[stray(8)%3], texts[stray(8)%3]
		h.Events, h.Size, h.Epoch, h.LastID = int32(stray(31)), 128+stray(40), h.Epoch+stray(2), max(h.LastID, stray(62))
		h.TotalEvents, h.TotalSize = h.TotalEvents+int64(h.Events)+stray(40), h.TotalSize+h.Size+stray(40)
		h.Checksum, h.Digest = emptyChecksum(&h)^stray(62)*math.MaxInt32, -stray(62)
		headers = append(headers, h)
	}
	return headers
}

func FuzzHeaderPage(f *testing.F) {
	for seed := range uint64(24) {
		f.Add(seed, uint16(seed*seed), uint8(seed*seed*seed), uint16(seed*7), byte(1)<<(seed%8))
	}
	f.Fuzz(func(t *testing.T, seed uint64, count uint16, once uint8, place uint16, flip byte) {
		headers := randomHeaders(seed, 1+int(count)%headerPageCommits, 1+int(once))
		stored := packHeaders(headers)
		var p headerPage
		if err := p.open(stored); err != nil || !slices.Equal(p.headers(), headers) {
			t.Fatalf("the page does not give back %+v: %v", headers, err)
		}

		stored.Bits.Bytes[int(place)%len(stored.Bits.Bytes)] ^= max(flip, 1)
		if err := p.open(stored); !errors.Is(err, ErrCorrupt) {
			t.Fatalf("an altered page gives %v", err)
		}
		// Even under a checksum that fits, damage gives headers or an error, and never a panic.
		stored.Checksum = headerPageSum(&stored)
		if err := p.open(stored); err == nil {
			p.headers()
		} else if !errors.Is(err, ErrCorrupt) {
			t.Fatal(err)
		}
	})
}
