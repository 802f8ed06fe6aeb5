package savefile_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/savefile"
)

// Import a table, and export it as a frame and the changes after it.
func Example() {
	ctx := context.Background()
	url, cleanup := pgtest.Example()
	defer cleanup()
	store, err := eventstore.Open(ctx, url)
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	file := strings.NewReader(`frame,id,when,x,y,hp
0,ann,2026-01-05 10:00:00Z,0,0,10
1,ann,2026-01-05 10:00:01Z,1,0,10
`)
	result, err := savefile.Import(ctx, store, "walk", file, savefile.ImportOptions{
		ReadOptions: savefile.ReadOptions{
			Name: "walk.csv",
			CSV:  savefile.CSVOptions{TimeColumn: "when", Components: map[string][]string{"Position": {"x", "y"}}},
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Ticks, "ticks,", result.Events, "events")

	_, err = savefile.Export(ctx, store, "walk", os.Stdout, savefile.ExportOptions{})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// 2 ticks, 3 events
	// {"format":"worldstore/1","tags":{}}
	// {"tick":0,"time":"2026-01-05T10:00:00Z","version":1,"entities":{"ann":{"Position":{"x":0,"y":0},"hp":10}},"resources":{}}
	// {"tick":1,"time":"2026-01-05T10:00:01Z","version":1,"events":[{"entity":"ann","component":"Position","data":{"x":1,"y":0}}]}
}

// Read another program's JSON as lines, with no database.
func ExampleReader() {
	file := strings.NewReader(`{"turns": [{"n": 1, "gold": 5}, {"n": 2, "gold": 8}]}`)
	reader, err := savefile.NewReader(context.Background(), file, savefile.ReadOptions{
		JQ: `.turns[] | {tick: .n, entities: {bank: {Gold: .gold}}}`,
	})
	if err != nil {
		log.Fatal(err)
	}
	defer reader.Close()
	for line, err := range reader.Lines() {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(line.Tick, line.Frame.Value("bank", "Gold"))
	}
	// Output:
	// 1 5
	// 2 8
}
