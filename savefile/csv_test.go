package savefile_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/savefile"
)

const cleanTable = `tick,entity,Position.x,Position.y,hp,name,alive
1,2,-0.5,1234.5,7,Bob,false
0,1,1.5,2.25,1200,Zoë,true
1,1,1.75,,,Zoë,true
`

const cleanFrames = `{"tick":0,"entities":{"1":{"Position":{"x":1.5,"y":2.25},"alive":true,"hp":1200,"name":"Zoë"}},"resources":{}}
{"tick":1,"entities":{"1":{"Position":{"x":1.75},"alive":true,"name":"Zoë"},"2":{"Position":{"x":-0.5,"y":1234.5},"alive":false,"hp":7,"name":"Bob"}},"resources":{}}`

func readTable(t *testing.T, text string, csv savefile.CSVOptions) (lines, notices string, err error) {
	t.Helper()
	lines, err = reread(t, strings.NewReader(text), savefile.ReadOptions{
		Name: "walk.txt", CSV: csv, Notice: func(message string) { notices += message + "\n" },
	})
	return lines, notices, err
}

func TestTableAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	header, rows, _ := strings.Cut(cleanTable, "\n")
	swap := func(text string, pairs ...string) string { return strings.NewReplacer(pairs...).Replace(text) }
	german := swap(header, ",", ";") + "\n" + swap(rows, ",", ";", ".", ",")

	quiet := resaved(t, cleanTable)
	for name, text := range map[string]string{
		"semicolons":         swap(cleanTable, ",", ";"),
		"tabs":               swap(cleanTable, ",", "\t"),
		"bars":               swap(cleanTable, ",", "|"),
		"aligned":            swap(cleanTable, ",,,", ` "" "" `, ",", "   ", "\n", " \n  "),
		"decimal commas":     german,
		"all quoted":         `"` + strings.TrimSuffix(swap(cleanTable, ",", `","`, "\n", "\"\n\""), `"`),
		"padded":             swap(cleanTable, "Bob", `"Bob"`, ",", " , "),
		"key names":          swap(cleanTable, "tick,entity", " FRAME , Id"),
		"trailing delimiter": swap(cleanTable, "\n", ",\n") + ",,,,,,,\n",
		"float keys":         swap(cleanTable, "\n1,2,", "\n1.0,2.0,", "\n0,1,", "\n0.000e+00,1.000000e+00,"),
		"padded ticks":       swap(cleanTable, "\n1,", "\n0001,"),
		"spelled values":     swap(cleanTable, "true", "TRUE", "false", "False", "-0.5", "\u2212.5", ",7,", ",+7.,"),
		"comments in rows":   swap(cleanTable, "\n0,", "\n# restart, \"again\n#5,1,1,1,1,x,true\n0,"),
		"joined files":       swap(cleanTable, "\n0,", "\n\ufeff"+header+"\n0,"),
	} {
		quiet[name] = text
	}
	type form struct{ text, notice string }
	forms := map[string]form{
		"title":             {"Positions by frame and id\n2026 run 3 A B\n\n" + cleanTable, "lines 1 to 2"},
		"title in brackets": {"[Run 3],,,\n" + cleanTable, "line 1"},
		"metadata":          {"Exported:,2026-01-05\nRows:,3\n,,,\n" + cleanTable, "lines 1 to 2"},
		"separator line":    {"sep=;\n" + german, "line 1"},
		"comments":          {"# tick,entity,old\n# v2\n" + cleanTable, "lines 1 to 2"},
		"code fence":        {"```csv\n" + cleanTable + "```\n", "line 1"},
		"units":             {header + "\n[-],,m,m,,,\n" + rows, "line 2, a row of units"},
		"commented header":  {"# run 3\n#" + header + "\n# ----\n" + rows, "comment on line 2 is the header"},
		"spaced comment":    {"# " + swap(header, ",", " ") + "\n" + swap(rows, ",", "\t"), "comment on line 1 is the header"},
		"row numbers":       {"," + header + "\n" + swap("9,"+strings.TrimSpace(rows), "\n", "\n9,"), "first column"},
		"R's write.table":   {swap(header, ",", " ") + "\n" + swap(`"9" `+strings.TrimSpace(rows), ",,,", ` "" "" `, ",", " ", "\n", "\n\"9\" "), "first column"},
		"thousands commas":  {swap(cleanTable, "1234.5", `"1,234.5"`, "1200", `"1,200"`), "thousands"},
		"thousands points":  {swap(german, "1234,5", "1.234,5", "1200", "1.200"), "thousands"},
		"thousands spaces":  {swap(german, "1234,5", "1\u202f234,5"), "thousands"},
		"quoted commas":     {swap(cleanTable, "-0.5", `"-0,5"`, "1234.5", `"1234,5"`, "1.5", `"1,5"`, "2.25", `"2,25"`, "1.75", `"1,75"`), "decimal commas"},
	}
	for name, text := range quiet {
		forms[name] = form{text: text}
	}
	for name, form := range forms {
		t.Run(name, func(t *testing.T) {
			got, notices, err := readTable(t, form.text, savefile.CSVOptions{})
			if err != nil {
				t.Fatal(err)
			}
			wantText(t, got, cleanFrames)
			if wantWords(t, notices, form.notice); form.notice == "" && notices != "" {
				t.Errorf("needless notice: %s", notices)
			}
		})
	}
}

func TestColumnTypes(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		cells, want, notice string
		csv                 savefile.CSVOptions
	}{
		{cells: "1.10|-0|18446744073709551616|5E-324", want: "1.10|-0|18446744073709551616|5E-324"},
		{cells: "12|007", want: `"12"|"007"`, notice: `line 3 holds "007"`},
		{cells: "1.5|nan|-inf|Infinity", want: `1.5|"NaN"|"-Infinity"|"Infinity"`},
		{cells: "Nan|inf", want: `"Nan"|"inf"`},
		{cells: "1.5|n/a", want: `"1.5"|"n/a"`, notice: "--missing"},
		{cells: "1.5|NA", want: `1.5|`, csv: savefile.CSVOptions{Missing: []string{"NA"}}},
		{cells: "1.10|true", want: `"1.10"|"true"`, csv: savefile.CSVOptions{Text: []string{"V"}}},
		{cells: "1.234|5", want: "1.234|5"},
		{cells: `"1,234"|5`, want: "1234|5", csv: savefile.CSVOptions{Decimal: '.'}},
		{cells: `"1,234"|5`, want: "1.234|5", csv: savefile.CSVOptions{Decimal: ','}},
		{cells: "192.168.100.200", want: `"192.168.100.200"`},
		{cells: "0x10|1_000|1e|--1", want: `"0x10"|"1_000"|"1e"|"--1"`},
		{cells: `" a "|5" disk|"Big" Al|#1`, want: `" a "|"5\" disk"|"\"Big\" Al"|"#1"`},
	} {
		text, want := "tick,id,v\n", ""
		values := strings.Split(c.want, "|")
		for tick, cell := range strings.Split(c.cells, "|") {
			text += fmt.Sprintf("%d,a,%s\n", tick, cell)
			entity := `"a":{"v":` + values[tick] + "}"
			if values[tick] == "" {
				entity = ""
			}
			want += fmt.Sprintf(`{"tick":%d,"entities":{%s},"resources":{}}`+"\n", tick, entity)
		}
		got, notices, err := readTable(t, text, c.csv)
		if err != nil {
			t.Errorf("%s: %v", c.cells, err)
		}
		wantText(t, got, want)
		wantWords(t, notices, c.notice)
	}
}

func TestTableOptions(t *testing.T) {
	t.Parallel()
	frame := func(tick int, entities string) string {
		return fmt.Sprintf(`{"tick":%d,"entities":{%s},"resources":{}}`+"\n", tick, entities)
	}
	for _, c := range []struct {
		text, want string
		csv        savefile.CSVOptions
	}{
		{
			"Frame No,Agent_ID,X,Y,id\n3,u1,1,2,9\n", frame(3, `"u1":{"Position":{"x":1,"y":2},"id":9}`),
			savefile.CSVOptions{TickColumn: "frame_no", EntityColumn: "agentId", Components: map[string][]string{"Position": {"x", "y"}}},
		},
		{
			"t,id,a\n0.145,1,1\n1:00.004,1,2\n", frame(15, `"1":{"a":1}`) + frame(6000, `"1":{"a":2}`),
			savefile.CSVOptions{TickColumn: "t", TickRate: 100},
		},
		{
			"tick,id,hp,P.x\n2,1,,4\n1,1,5,3\n", `{"tick":1,"events":[{"entity":"1","component":"P","data":{"x":3}},{"entity":"1","component":"hp","data":5}]}
{"tick":2,"events":[{"entity":"1","component":"P","data":{"x":4}}]}`,
			savefile.CSVOptions{Sparse: true},
		},
		{
			"tick,id,at,a\n1,1,2026-01-05 10:00:01Z,1\n1,2,1767607200,1\n", `{"tick":1,"time":"2026-01-05T10:00:01Z","entities":{"1":{"a":1},"2":{"a":1}},"resources":{}}`,
			savefile.CSVOptions{TimeColumn: "at"},
		},
		{"tick:id:a\n1:1:x y\n", frame(1, `"1":{"a":"x y"}`), savefile.CSVOptions{Delimiter: ':'}},
		{text: "tick,id,T.pos.x,T.pos.y,T.rot,PM2.5,No.\n1,1,1,2,3,4,5\n", want: frame(1, `"1":{"No.":5,"PM2.5":4,"T":{"pos":{"x":1,"y":2},"rot":3}}`)},
		{text: "id,tick,a\n#1,1,1\n007,1,1\n1.0,1,1\n1.10,1,1\n,2,\n", want: frame(1, `"007":{"a":1},"#1":{"a":1},"1.0":{"a":1},"1.10":{"a":1}`) + frame(2, "")},
		{text: "tick;id;x\n1.000;1;0,5\n999;1;1,234\n", want: frame(999, `"1":{"x":1.234}`) + frame(1000, `"1":{"x":0.5}`)},
		{text: "tick;id;x\n1;1;1,234\n", want: frame(1, `"1":{"x":1.234}`)},
		{text: "tick,id,x,items\n1,1,0.5,\"3,4\"\n", want: frame(1, `"1":{"items":"3,4","x":0.5}`)},
	} {
		got, _, err := readTable(t, c.text, c.csv)
		if err != nil {
			t.Errorf("%q: %v", c.text, err)
		}
		wantText(t, got, c.want)
	}
}

func TestShortRows(t *testing.T) {
	t.Parallel()
	const want = `{"tick":1,"entities":{"#1":{"a":1},"#2":{"a":2,"b":3}},"resources":{}}
{"tick":2,"entities":{"#2":{"a":4}},"resources":{}}`
	for text, notice := range map[string]string{
		"tick,id,a,b\n1,#1,1\n1,#2,2,3\n2,#1\n2,#2,4\n":             "line 2 has 3 cells for 4 columns",
		"tick\tid\ta\tb\r\n1\t#2\t2\t3\r\n1\t#1\t1\r\n2\t#2\t4":     "line 3 has 3 cells for 4 columns",
		"id,tick,a,b\n#1,1,1\n#restart, 2 left\n#2,1,2,3\n#2,2,4\n": "line 2 has 3 cells for 4 columns",
		"# tick;id;a;b;c\n1;#1;1\n1;#2;2;3\n2;#2;4\n":               "the comment on line 1 is the header",
	} {
		got, notices, err := readTable(t, text, savefile.CSVOptions{})
		if err != nil {
			t.Errorf("%q: %v", text, err)
		}
		wantText(t, got, want)
		if wantWords(t, notices, notice); strings.Count(notices, "read as empty") != 1 {
			t.Errorf("%q: want one notice of short rows, got %s", text, notices)
		}
	}
}

func TestTableFromPsql(t *testing.T) {
	t.Parallel()
	got := mustReread(t, " tick | id | x \n------+----+---\n    1 | a  | 2\n(1 row)\n\n", savefile.ReadOptions{})
	wantText(t, got, `{"tick":1,"entities":{"a":{"x":2}},"resources":{}}`)
}

func TestTableWhereJSONIsNeeded(t *testing.T) {
	t.Parallel()
	for _, opts := range []savefile.ReadOptions{{JQ: "."}, {OnlyJSON: true}} {
		_, err := reread(t, strings.NewReader(cleanTable), opts)
		wantFault(t, err, 1, "looks like a table")
	}
}

func TestBadTables(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		text  string
		line  int64
		words string
		csv   savefile.CSVOptions
	}{
		{text: "tick,id,a\n0,1,1\n5,7,\"x\ny\"\n6,7,1\n5.0,7,2\n", line: 6, words: `entity "7" has two rows for tick 5, on line 3 and line 6`},
		{text: "tick,id,a\n0.1,7,1\n0.2,7,2\n", line: 3, words: "raise --tick-rate", csv: savefile.CSVOptions{TickRate: 1}},
		{text: "tick,id,a\n1,1,1\n1.5,1,1\n", line: 3, words: "--tick-rate"},
		{text: "tick,id,a\n-1,1,1\n", line: 2, words: "negative"},
		{text: "tick,id,a\nabc,1,1\n2,1,1\n", line: 2, words: `"abc" is not a number`},
		{text: "tick,id,a\n,ann,x\n2,bob,y\n", line: 2, words: "empty"},
		{text: "tick,id,a\n1,1,1\nTotal,,1\n", line: 3, words: `"Total" is not a number`},
		{text: "tick,id,a\n1,,1\n", line: 2, words: `entity column "id": the cell is empty`},
		{text: "tick,id,a\n1,1,1,5\n", line: 2, words: "4 cells"},
		{text: "tick,id,a,b\n1,1,1,1\n2,1,1", line: 3, words: "seems cut off"},
		{text: "tick,a,id\n1,1,1\n2,1\n", line: 3, words: "needs its tick and entity"},
		{text: "tick id a b\n1  1  1 1\n2  1    1\n", line: 3, words: "which cell is missing"},
		{text: "tick,id,,b\n1,1,1,1\n", line: 2, words: "no name"},
		{text: "tick,id,a\n1,1,\"x\n2,1,y\n", line: 2, words: "not closed"},
		{text: "tick,id,a\r\n1,1,1\r\n2,1,Zo\xeb\r\n", line: 3, words: "--encoding"},
		{text: "Run 3\nt,id,x\n1,1,1\n", line: 2, words: `no tick column ("tick" or "frame") among "t", "id", "x"; choose with --tick-column`},
		{text: "tick,who,x\n1,1,1\n", line: 1, words: "--entity-column"},
		{text: "tick,id,a\n", line: 1, words: "no rows"},
		{text: "tick,id\n1,1\n", line: 1, words: "only its key columns"},
		{text: "tick,id,a,a\n1,1,1,1\n", line: 1, words: `both set "a"`},
		{text: "tick,id,id,a\n1,1,1,1\n", line: 1, words: `both named "id"`},
		{text: "tick,id,P,P.x\n1,1,1,1\n", line: 1, words: "rename one"},
		{text: "tick,id,x\n1,1,1\n", line: 1, words: `--component P names the column "y"`, csv: savefile.CSVOptions{Components: map[string][]string{"P": {"x", "y"}}}},
		{text: "tick,id,a\n1,1,5\n2,1,\"1,234\"\n", line: 3, words: "--decimal"},
		{text: "tick;id;a\n1;1;1.234\n", line: 2, words: "--decimal"},
		{text: "tick,id,a\n1,1.23457E+17,1\n", line: 2, words: "a spreadsheet has rounded"},
		{text: "tick,id,a\n1,1,1\nThe end\n", line: 3, words: "not a row"},
		{text: "\r\n", words: "the input is empty", csv: savefile.CSVOptions{Sparse: true}},
		{text: `{"tick":1}`, words: "read as JSON", csv: savefile.CSVOptions{Sparse: true}},
		{text: cleanTable, words: "--tick-rate -1", csv: savefile.CSVOptions{TickRate: -1}},
	} {
		t.Run(c.words, func(t *testing.T) {
			got, _, err := readTable(t, c.text, c.csv)
			wantFault(t, err, c.line, "walk.txt: ", c.words)
			wantText(t, got, "")
		})
	}
}

// Whatever a table's cells and options, it is refused as bad input or gives lines that are a valid recording.
func FuzzTable(f *testing.F) {
	f.Add("0,1,2026-01-05 10:00,1.5,2\n", 0.0, false, "")
	f.Add("s,,,m,m\n1:02.5,7.0,1767607200,\"1,5\",nan\n0.25,2,,NA,true\n", 40.0, true, "NA")
	f.Fuzz(func(t *testing.T, rows string, rate float64, sparse bool, missing string) {
		got, _, err := readTable(t, "tick,id,when,P.x,y\n"+rows, savefile.CSVOptions{
			TimeColumn: "when", TickRate: rate, Sparse: sparse, Missing: []string{missing},
		})
		if err != nil && (!errors.Is(err, ecs.ErrInvalid) || got != "") {
			t.Fatalf("got %v after %q", err, got)
		}
		if err == nil {
			wantText(t, mustReread(t, got, savefile.ReadOptions{}), got)
		}
	})
}
