package server

import (
	"fmt"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
)

func TestExportAsParquet(t *testing.T) {
	t.Parallel()
	s := start(t, Config{})
	const ticks, valueBytes = 20, 1 << 20
	for tick := range ticks {
		s.ok("POST w/ticks", fmt.Sprintf(`{"tick":%d,"events":[{"component":"Map","data":"%[1]d%s"}]}`, tick, strings.Repeat("x", valueBytes)))
	}
	body := s.ok("GET w/export?format=parquet&from=1", "")
	file, err := parquet.OpenFile(strings.NewReader(body), int64(len(body)))
	must(t, err)
	// A row group is what the export holds in memory, beside the footer.
	if groups := len(file.RowGroups()); file.NumRows() != ticks-1 || groups != 2 || len(body) > valueBytes {
		t.Errorf("got %d rows in %d groups and %d bytes", file.NumRows(), groups, len(body))
	}
	s.refuses("GET w/export?format=csv", "", "400 invalid: format")
}
