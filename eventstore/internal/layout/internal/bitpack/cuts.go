package bitpack

import (
	"math"
	"slices"
)

// quickOrder chooses between orders 0 and 1 for a block.
func quickOrder(values []int64) int {
	low, high := values[0], values[0]
	least, most := int64(math.MaxInt64), int64(math.MinInt64)
	for i := 1; i < len(values); i++ {
		v, d := values[i], values[i]-values[i-1]
		low, high, least, most = min(low, v), max(high, v), min(least, d), max(most, d)
	}
	if len(values) > 2 && widthOf(1, least, most) < widthOf(0, low, high) {
		return 1
	}
	return 0
}

// isNoise reports whether a column jumps all over its range, with so few calm stretches that a search for cuts would gain next to nothing.
func isNoise(values []int64, spread int64) bool {
	calm, streak := 0, 0
	for i := 1; i < len(values); i++ {
		if d := values[i] - values[i-1]; max(d, -d) > spread/8 {
			streak = 0
		} else if streak++; streak >= 4 {
			calm++
		}
	}
	return calm < len(values)/16
}

// cut is the last block of the cheapest way found to pack the values up to some place.
type cut struct {
	count, order int32
	cost         int // in bits, from the start of the column
}

// openBlock is a block that may yet turn out to be part of the cheapest way.
type openBlock struct {
	start, width int
	low, high    int64
	before, cost int // in bits: up to the end of its header, and with its values so far
}

// bestCuts divides a column into blocks, so that a jump does not widen the calm
// values around it. It is a shortest path that keeps only a few open blocks of
// each order: of those with the same width, the cheapest.
func (p *Packer) bestCuts(values []int64) []cut {
	// A block is charged more than its bits, for the time that SQL spends on it.
	const blockCost = 8*headerBytes + 16
	best := append(p.cuts[:0], cut{})
	var open [3][]openBlock
	for i := range values {
		cheapest := cut{cost: math.MaxInt}
		for order := 0; order <= min(2, i); order++ {
			start, r, most := i-order, values[i], mostValues
			before := best[start].cost + blockCost + 8*signedBytes(values[start])
			if order > 0 {
				r, most = values[i]-values[i-1], mostDifferences
				before += 8 * signedBytes(values[start+1]-values[start])
			}
			if order == 2 {
				r -= values[i-1] - values[i-2]
			}
			blocks := append(open[order], openBlock{start: start, low: r, high: r, before: before})
			kept := blocks[:0]
			for _, b := range blocks {
				count := i + 1 - b.start
				b.low, b.high = min(b.low, r), max(b.high, r)
				b.width = widthOf(order, b.low, b.high)
				b.cost = b.before + (count-order)*b.width
				if b.cost < cheapest.cost {
					cheapest = cut{int32(count), int32(order), b.cost}
				}
				for len(kept) > 0 && kept[len(kept)-1].cost >= b.cost {
					kept = kept[:len(kept)-1] // b started later, so it can never be the wider
				}
				if count < most && (len(kept) == 0 || kept[len(kept)-1].width > b.width) {
					kept = append(kept, b)
				}
			}
			open[order] = kept
		}
		best = append(best, cheapest)
	}
	p.cuts = best

	var path []cut
	for end := len(values); end > 0; end -= int(best[end].count) {
		path = append(path, best[end])
	}
	slices.Reverse(path)
	return path
}
