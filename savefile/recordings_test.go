package savefile_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/itchyny/gojq"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/savefile"
)

func readData(t *testing.T, name string) string {
	t.Helper()
	return string(must(os.ReadFile(pgtest.Data(t, name)))(t))
}

func TestGameReplaysMatchAtEveryTick(t *testing.T) {
	t.Parallel()
	for _, game := range []struct {
		name          string
		ticks, events int64
		at            ecs.Tick
		entities      int
		id, position  string
	}{
		{"halite", 400, 95_810, 200, 546, "10-1", `{"x":4,"y":3}`},
		{"lux", 360, 12_086, 180, 80, "u_1", `{"x":6,"y":0}`},
	} {
		t.Run(game.name, func(t *testing.T) {
			t.Parallel()
			replay, program := readData(t, game.name+"/replay.json"), readData(t, game.name+"/frames.jq")
			store := newStore(t)
			got := must(importText(t, store, game.name, replay, savefile.ImportOptions{ReadOptions: savefile.ReadOptions{JQ: program}}))(t)
			if got.Ticks != game.ticks || got.Events != game.events {
				t.Errorf("imported %+v, want %d ticks and %d events", got, game.ticks, game.events)
			}
			if state := load(t, store, game.name, ecs.AtTick(game.at)); state.Len() != game.entities || string(state.Value(game.id, "Position")) != game.position {
				t.Errorf("tick %d has %d entities, with %s at %s", game.at, state.Len(), game.id, state.Value(game.id, "Position"))
			}

			var document any
			if err := json.Unmarshal([]byte(replay), &document); err != nil {
				t.Fatal(err)
			}
			results := must(gojq.Parse(program))(t).Run(document)
			for range game.ticks {
				result, _ := results.Next()
				var line struct {
					Tick      ecs.Tick
					Entities  frame
					Resources map[string]json.RawMessage
				}
				if err := json.Unmarshal(must(gojq.Marshal(result))(t), &line); err != nil {
					t.Fatal(err)
				}
				line.Entities[""] = line.Resources
				wantFrame(t, store, game.name, line.Tick, line.Entities)
			}
		})
	}
}

func TestPedestrianTablesMatchAtEveryTick(t *testing.T) {
	t.Parallel()
	position := map[string][]string{"Position": {"x", "y"}}
	for _, c := range []struct {
		name     string
		csv      savefile.CSVOptions
		tick, id string
		rate     float64
		skip     int
		text     []string
		at       ecs.Tick
		entities int
	}{
		{"n56_cam1", savefile.CSVOptions{Components: position}, "Frame", "ID", 1, 1, nil, 1010, 7},
		{
			"pathfinder",
			savefile.CSVOptions{Components: position, TickColumn: "t", TickRate: 40},
			"t", "id", 40, 2,
			[]string{"name", "location", "terrain type"},
			60 * 40, 100,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			text := readData(t, "pedestrians/"+c.name+".csv")
			rows := must(csv.NewReader(strings.NewReader(text)).ReadAll())(t)
			want := map[ecs.Tick]frame{}
			for _, row := range rows[c.skip:] {
				cell := func(name string) string { return row[slices.Index(rows[0], name)] }
				components := map[string]json.RawMessage{"Position": fmt.Appendf(nil, `{"x":%s,"y":%s}`, cell("x"), cell("y"))}
				for i, name := range rows[0] {
					switch {
					case row[i] == "", slices.Contains([]string{c.tick, c.id, "x", "y"}, name):
					case slices.Contains(c.text, name):
						components[name] = must(json.Marshal(row[i]))(t)
					default:
						components[name] = json.RawMessage(row[i])
					}
				}
				tick := ecs.Tick(math.Round(must(strconv.ParseFloat(cell(c.tick), 64))(t) * c.rate))
				if want[tick] == nil {
					want[tick] = frame{}
				}
				want[tick][cell(c.id)] = components
			}

			store := newStore(t)
			got := must(importText(t, store, c.name, text, savefile.ImportOptions{ReadOptions: savefile.ReadOptions{CSV: c.csv}}))(t)
			if got.Ticks != int64(len(want)) || len(want[c.at]) != c.entities {
				t.Errorf("imported %d ticks of %d; tick %d has %d entities", got.Ticks, len(want), c.at, len(want[c.at]))
			}
			for tick, entities := range want {
				wantFrame(t, store, c.name, tick, entities)
			}
		})
	}
}

// decodeExactly is the standard library's reading of a value, with numbers kept as written.
func decodeExactly(t *testing.T, text string) string {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil && text != "" {
		t.Fatalf("%q: %v", text, err)
	}
	return fmt.Sprintf("%#v", value)
}

func TestJSONSuite(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	lenient := map[string]string{
		"n_number_NaN.json": `["NaN"]`, "n_number_infinity.json": `["Infinity"]`, "n_number_minus_infinity.json": `["-Infinity"]`,
	}
	var accepted strings.Builder
	var want []string
	for _, path := range must(filepath.Glob(filepath.Join(pgtest.Data(t, "json-suite"), "?_*.json")))(t) {
		name, value := filepath.Base(path), string(must(os.ReadFile(path))(t))
		line := fmt.Sprintf(`{"tick":%d,"entities":{"1":{"V":%s}}}`+"\n", len(want), value)
		got, err := reread(t, strings.NewReader(line), savefile.ReadOptions{})
		switch valid := name[0] == 'y' && !strings.Contains(name, "duplicated_key") || lenient[name] != ""; {
		case valid && err != nil:
			t.Errorf("%s was refused: %v", name, err)
		case !valid && name[0] != 'i' && (err == nil || got != ""):
			t.Errorf("%s was read as %s", name, got)
		case err == nil:
			accepted.WriteString(line)
			if lenient[name] != "" {
				value = lenient[name]
			}
			want = append(want, value)
		}
	}
	if len(want) < 90 {
		t.Fatalf("only %d files were accepted", len(want))
	}

	mustImport(t, store, "suite", accepted.String())
	mustImport(t, store, "copy", exportText(t, store, "suite", savefile.ExportOptions{From: ecs.First()}))
	for tick, value := range want {
		got := load(t, store, "copy", ecs.AtTick(ecs.Tick(tick))).Value("1", "V")
		// An equal value is no change, so the spelling may be that of the tick before.
		if decodeExactly(t, string(got)) != decodeExactly(t, value) && !got.Equal(must(ecs.ParseValue([]byte(value)))(t)) {
			t.Errorf("%s came back as %s", value, got)
		}
		var shown *string
		if err := store.Pool().QueryRow(t.Context(), `SELECT max(data::text) FROM worldstore.state_at('copy', $1)`, tick).Scan(&shown); err != nil {
			t.Fatalf("state_at with %s: %v", value, err)
		}
		var same bool
		// The cast fails for what jsonb cannot hold, where the view shows the nearest thing.
		if err := store.Pool().QueryRow(t.Context(), `SELECT nullif($1::text::jsonb, 'null') IS NOT DISTINCT FROM $2::text::jsonb`, value, shown).Scan(&same); err == nil && !same || err != nil && shown == nil {
			t.Errorf("state_at shows %s as %v", value, shown)
		}
	}
	for _, relation := range []string{"events", "history('suite', '1')", "events_between('suite', 0, " + strconv.Itoa(len(want)-1) + ")"} {
		var n int
		if err := store.Pool().QueryRow(t.Context(), `SELECT count(data::text) FROM worldstore.`+relation).Scan(&n); err != nil || n < 80 {
			t.Errorf("%s shows %d values: %v", relation, n, err)
		}
	}
}

// The files have no keys, so each record gets two cells in front. The standard library says where records start.
func TestCSVSpectrum(t *testing.T) {
	t.Parallel()
	paths := must(filepath.Glob(filepath.Join(pgtest.Data(t, "csv-spectrum"), "*.csv")))(t)
	if len(paths) == 0 {
		t.Fatal("no files")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text := must(os.ReadFile(path))(t)
			var want []map[string]string
			if err := json.Unmarshal(must(os.ReadFile(strings.TrimSuffix(path, "csv")+"json"))(t), &want); err != nil {
				t.Fatal(err)
			}
			records := csv.NewReader(bytes.NewReader(text))
			columns := must(records.Read())(t)
			keyed := append([]byte("tick,entity,"), text[:records.InputOffset()]...)
			for id := range want {
				start := records.InputOffset()
				must(records.Read())(t)
				keyed = fmt.Appendf(keyed, "0,%d,%s", id, text[start:records.InputOffset()])
			}
			state, _, err := savefile.ReadSave(t.Context(), bytes.NewReader(keyed), savefile.ReadOptions{CSV: savefile.CSVOptions{Text: columns}})
			if err != nil {
				t.Fatal(err)
			}
			for id, cells := range want {
				for name, cell := range cells {
					if got, _, err := ecs.Get[string](state, strconv.Itoa(id), name); got != cell || err != nil {
						t.Errorf("row %d, column %s: got %q, %v; want %q", id, name, got, err, cell)
					}
				}
			}
		})
	}
}
