// Package bitpack stores columns of integers in few bits, in a way that SQL can
// read with substring alone, and in part: see worldstore.page_column.
//
// Packed columns start with the offset of each, in four bytes. A column is a row
// of blocks, each of which starts on a byte and depends on no other:
//
//	count-1 (12 bits), order (4), width (8), bytes of base (4), bytes of step (4)
//	base, step: signed
//	count-order unsigned numbers r, of width bits each
//
// In order 0, a value is base+r. In order 1, the first is base and each other is
// step+r past the one before. In order 2, the first is base and the second is step
// past it; after that, step grows by r-2^(width-1) each time. All is big-endian.
package bitpack

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"
)

const (
	headerBytes = 4
	mostValues  = 1 << 12
	// mostDifferences bounds a block of order 1 or 2, which must be summed from its start to reach one value.
	mostDifferences = 128
	// Limit bounds the size of a value in a column that has negative ones. Differences then never overflow.
	Limit = 1 << 60
)

// ErrMalformed means that some bytes are not the columns that were asked for.
var ErrMalformed = errors.New("a page is malformed")

// Packer packs columns. It keeps its buffers from one use to the next.
type Packer struct {
	// Quick cuts blocks at fixed places, where the default searches for the best ones.
	Quick bool

	packed []byte
	next   int // the column to come
	cuts   []cut
}

// Start begins that many columns, which [Packer.Add] then takes in order.
func (p *Packer) Start(columns int) {
	p.packed, p.next = append(p.packed[:0], make([]byte, 4*columns)...), 0
}

// Bytes returns the columns. They are valid until the next Start.
func (p *Packer) Bytes() []byte { return p.packed }

// Add packs a column.
func (p *Packer) Add(values []int64) {
	binary.BigEndian.PutUint32(p.packed[4*p.next:], uint32(len(p.packed)))
	p.next++
	switch low, high := bounds(values); {
	case low == high || high >= Limit || !p.Quick && isNoise(values, high-low):
		for block := range slices.Chunk(values, mostValues) {
			p.addBlock(block, 0)
		}
	case p.Quick:
		for block := range slices.Chunk(values, mostDifferences) {
			p.addBlock(block, quickOrder(block))
		}
	default:
		for _, c := range p.bestCuts(values) {
			p.addBlock(values[:c.count], int(c.order))
			values = values[c.count:]
		}
	}
}

func bounds(values []int64) (low, high int64) {
	if len(values) > 0 {
		low, high = values[0], values[0]
	}
	for _, v := range values {
		low, high = min(low, v), max(high, v)
	}
	return low, high
}

// widthOf returns the bits that a block needs for differences of its order from low to high.
func widthOf(order int, low, high int64) int {
	if order < 2 || low|high == 0 {
		return bits.Len64(uint64(high - low))
	}
	return bits.Len64(uint64(max(high, ^low, 0))) + 1
}

func half(width int) int64 { return int64(uint64(1) << width >> 1) }

func signedBytes(n int64) int {
	if n == 0 {
		return 0
	}
	return bits.Len64(uint64(max(n, ^n)))/8 + 1
}

func (p *Packer) addBlock(values []int64, order int) {
	var base, step int64
	rest := values
	if order > 0 {
		var space [mostDifferences]int64
		base, rest = values[0], differences(space[:0], values)
		if order == 2 {
			step = rest[0]
			rest = differences(space[:0], rest)
		}
	}
	low, high := bounds(rest)
	width := widthOf(order, low, high)
	switch order {
	case 0:
		base = low
	case 1:
		step = low
	case 2:
		low = -half(width)
	}
	out := binary.BigEndian.AppendUint32(p.packed, uint32((len(values)-1)<<20|order<<16|width<<8|signedBytes(base)<<4|signedBytes(step)))
	for _, n := range [...]int64{base, step} {
		for i := signedBytes(n) - 1; i >= 0; i-- {
			out = append(out, byte(n>>(8*i)))
		}
	}
	p.packed = appendBits(out, rest, low, uint(width))
}

// differences appends each value less the one before it. It can work in place.
func differences(to, values []int64) []int64 {
	for i := 1; i < len(values); i++ {
		to = append(to, values[i]-values[i-1])
	}
	return to
}

func appendBits(out []byte, values []int64, low int64, width uint) []byte {
	if width == 0 {
		return out
	}
	var word uint64
	free := uint(64)
	for _, v := range values {
		r := uint64(v - low)
		if width < free {
			free -= width
			word |= r << free
			continue
		}
		out = binary.BigEndian.AppendUint64(out, word|r>>(width-free))
		free += 64 - width
		word = r << free
	}
	out = binary.BigEndian.AppendUint64(out, word)
	return out[:len(out)-int(free/8)]
}

// Unpack reads a column that should have count values, into the space of another.
func Unpack(space []int64, packed []byte, column, count int) ([]int64, error) {
	if column >= len(packed)/4 {
		return nil, ErrMalformed
	}
	values := space[:0]
	for at := int64(binary.BigEndian.Uint32(packed[4*column:])); len(values) < count; {
		if at+headerBytes > int64(len(packed)) {
			return nil, ErrMalformed
		}
		header, rest := int(binary.BigEndian.Uint32(packed[at:])), packed[at+headerBytes:]
		n, order, width, baseBytes, stepBytes := header>>20&0xfff+1, header>>16&15, header>>8&255, header>>4&15, header&15
		size := baseBytes + stepBytes + ((n-order)*width+7)/8
		if order > min(2, n) || width > 63 || size > len(rest) || len(values)+n > count {
			return nil, ErrMalformed
		}
		values = slices.Grow(values, n)[:len(values)+n]
		block, base, step := values[len(values)-n:], signed(rest[:baseBytes]), signed(rest[baseBytes:][:stepBytes])
		switch rest = rest[baseBytes+stepBytes:]; order {
		case 0:
			readBits(block, rest, base, uint(width))
		case 1:
			readBits(block[1:], rest, step, uint(width))
			sum(block, base)
		case 2:
			readBits(block[2:], rest, -half(width), uint(width))
			sum(block[1:], step)
			sum(block, base)
		}
		at += int64(headerBytes + size)
	}
	return values, nil
}

func signed(bytes []byte) (n int64) {
	for i, b := range bytes {
		if n = n<<8 | int64(b); i == 0 {
			n = int64(int8(b))
		}
	}
	return n
}

// sum sets the first value, and adds to each other the one before it.
func sum(values []int64, first int64) {
	values[0] = 0
	for i, v := range values {
		first += v
		values[i] = first
	}
}

func readBits(to []int64, from []byte, low int64, width uint) {
	if width == 0 {
		for i := range to {
			to[i] = low
		}
		return
	}
	if need := (len(to)*int(width))/8 + 9; len(from) < need { // the loop reads nine bytes at a time
		from = append(make([]byte, 0, need), from...)[:need]
	}
	at := uint(0)
	for i := range to {
		nine := from[at/8 : at/8+9]
		word := binary.BigEndian.Uint64(nine)<<(at%8) | uint64(nine[8])>>(8-at%8)
		to[i] = low + int64(word>>((64-width)&63))
		at += width
	}
}
