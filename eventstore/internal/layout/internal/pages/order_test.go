package pages

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestOrderIsAStableSort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "b", "1", "é", "entity_", "0000000"}
	for range 2000 {
		prefix, longest := strings.Repeat("shared", random.IntN(3)), 1+random.IntN(6)
		ids := make([]string, random.IntN(60))
		var got, want []int32
		for i := range ids {
			ids[i], want = prefix, append(want, int32(i))
			for range random.IntN(longest) {
				ids[i] += pieces[random.IntN(len(pieces))]
			}
		}
		slices.SortStableFunc(want, func(a, b int32) int { return strings.Compare(ids[a], ids[b]) })
		for _, r := range order(len(ids), func(i int32) string { return ids[i] }) {
			got = append(got, r.index)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%q:\n got %v\nwant %v", ids, got, want)
		}
	}
}
