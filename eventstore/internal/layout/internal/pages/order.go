package pages

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"
)

// rank is the place of an id in a list, with the eight bytes of it that mostly decide its order.
type rank struct {
	key   uint64
	index int32
}

// order sorts the stored ids id(0) to id(n-1), keeping equal ones as they are.
// It is a radix sort, because comparing strings would be the largest cost of
// both packing and snapshots.
func order(n int, id func(int32) string) []rank {
	if n == 0 {
		return nil
	}
	shared := id(0)
	for i := int32(1); int(i) < n && shared != ""; i++ {
		for !strings.HasPrefix(id(i), shared) {
			shared = shared[:len(shared)-1]
		}
	}

	ranks, varying, long := make([]rank, n), uint64(0), false
	for i := range ranks {
		var key [8]byte // padded with NUL, which no stored id holds
		rest := id(int32(i))[len(shared):]
		long = copy(key[:], rest) < len(rest) || long
		ranks[i] = rank{binary.BigEndian.Uint64(key[:]), int32(i)}
		varying |= ranks[i].key ^ ranks[0].key
	}
	spare := make([]rank, n)
	for shift := 0; shift < 64; shift += 8 {
		if byte(varying>>shift) != 0 {
			sortByByte(spare, ranks, shift)
			ranks, spare = spare, ranks
		}
	}

	for start, end := 0, 1; long && end <= n; end++ {
		if end == n || ranks[end].key != ranks[start].key {
			slices.SortFunc(ranks[start:end], func(a, b rank) int {
				return cmp.Or(strings.Compare(id(a.index), id(b.index)), cmp.Compare(a.index, b.index))
			})
			start = end
		}
	}
	return ranks
}

func sortByByte(to, from []rank, shift int) {
	var starts [256]int
	for _, r := range from {
		starts[byte(r.key>>shift)]++
	}
	total := 0
	for i, count := range starts {
		starts[i], total = total, total+count
	}
	for _, r := range from {
		at := &starts[byte(r.key>>shift)]
		to[*at] = r
		*at++
	}
}
