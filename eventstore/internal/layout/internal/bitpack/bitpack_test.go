package bitpack

import (
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
)

// columnFrom makes stretches that are flat, straight, curved, wandering or wild, at every size.
func columnFrom(random *rand.Rand) (values []int64) {
	below := func(bits int) int64 { return random.Int64N(1<<bits) - 1<<bits/2 }
	for range 1 + random.IntN(8) {
		v, step, bend, noise := below(random.IntN(62)), below(random.IntN(50)), below(random.IntN(40)), random.IntN(62)
		kind := random.IntN(5)
		for range 1 + random.IntN([]int{3, 40, 300, 5000}[random.IntN(4)]) {
			step += []int64{0, 0, bend + below(noise/2), 0, 0}[kind]
			v = (v + []int64{0, step, step, below(noise), below(noise) - v}[kind]) % Limit
			values, step = append(values, v), step%Limit
		}
	}
	if random.IntN(8) == 0 { // as ticks can be
		for i, v := range values {
			values[i] = []int64{0, math.MaxInt64, max(v, -v)}[random.IntN(3)]
		}
	}
	return values
}

// plainUnpack follows the package's comment, a bit at a time.
func plainUnpack(packed []byte, column, count int) (values []int64) {
	at := 32 * column
	take := func(bits int) *big.Int {
		n := new(big.Int)
		for ; bits > 0; bits, at = bits-1, at+1 {
			n.SetBit(n, bits-1, uint(packed[at/8]>>(7-at%8)&1))
		}
		return n
	}
	small := func(bits int) int { return int(take(bits).Int64()) }
	signed := func(bytes int) int64 {
		n := take(8 * bytes)
		if bytes > 0 && n.BitLen() == 8*bytes {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*bytes)))
		}
		return n.Int64()
	}
	for at = 8 * small(32); len(values) < count; at = (at + 7) / 8 * 8 {
		n, order, width, baseBytes, stepBytes := small(12)+1, small(4), small(8), small(4), small(4)
		base, step := signed(baseBytes), signed(stepBytes)
		for i := range n {
			switch {
			case order == 0:
				values = append(values, base+take(width).Int64())
			case i == 0:
				values = append(values, base)
			case order == 1:
				values = append(values, values[len(values)-1]+step+take(width).Int64())
			default:
				if i > 1 && width > 0 {
					step += take(width).Int64() - 1<<(width-1)
				}
				values = append(values, values[len(values)-1]+step)
			}
		}
	}
	return values
}

func FuzzRoundTrip(f *testing.F) {
	for seed := range uint64(60) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		random := rand.New(rand.NewPCG(seed, 1))
		columns := [][]int64{columnFrom(random), columnFrom(random)}
		p := Packer{Quick: seed%2 == 0}
		p.Start(len(columns))
		for _, column := range columns {
			p.Add(column)
		}
		for i, want := range columns {
			if got, err := Unpack(nil, p.Bytes(), i, len(want)); err != nil || !slices.Equal(got, want) {
				t.Fatalf("column %d came back changed: %v", i, err)
			}
			if !slices.Equal(plainUnpack(p.Bytes(), i, len(want)), want) {
				t.Fatalf("column %d is not laid out as described", i)
			}
		}
	})
}

func TestAJumpDoesNotWidenItsNeighbours(t *testing.T) {
	values := make([]int64, 1000)
	for i := range values {
		values[i] = int64(i*i + i/100<<40 + i%2)
	}
	var p Packer
	p.Start(1)
	if p.Add(values); len(p.Bytes()) > len(values)*3/4 {
		t.Errorf("a curve with ten jumps took %d bytes for %d values", len(p.Bytes()), len(values))
	}
}
