package extsort_test

import (
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/savefile/internal/extsort"
)

func TestSortsAtAnyBudget(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	random := rand.New(rand.NewPCG(1, 2))
	records := []string{"", strings.Repeat("long", 50_000)}
	for range 5000 {
		records = append(records, strconv.Itoa(random.IntN(3000)))
	}
	want := slices.Sorted(slices.Values(records))
	// From several levels of merging to no file at all.
	for _, budget := range []int{100, 10_000, 1 << 20} {
		sorter := extsort.New(budget)
		for _, record := range records {
			if err := sorter.Add([]byte(record)); err != nil {
				t.Fatal(err)
			}
		}
		for pass := range 2 {
			var got []string
			for record, err := range sorter.All() {
				if err != nil {
					t.Fatal(err)
				}
				got = append(got, string(record))
			}
			if !slices.Equal(got, want) {
				t.Errorf("budget %d, pass %d: %d records, not those added in order", budget, pass, len(got))
			}
		}
		sorter.Close()
	}
	if left, _ := os.ReadDir(folder); len(left) > 0 {
		t.Errorf("left behind %v", left)
	}
}
