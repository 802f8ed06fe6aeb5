package upcast_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/upcast"
)

const gameSchema = `versions:
  - version: 2
    steps:
      - rename_field: {component: Health, from: hp, to: current}
      - default_field: {component: Health, field: max, value: 100}
      - drop_field: {component: Health, field: regen}
      - rename_component: {from: Pos, to: Position}
  - version: 3
    steps:
      - add_component: {component: Mana, value: {current: 0}, with: [Player]}
      - drop_component: {component: Legacy}
      - jq: {component: Position, program: '{x: (.x * 100), y: (.y * 100)}'}
      - entity_jq: {with: [Transform], program: '.Position = .Transform.pos | del(.Transform)'}
      - go: {name: größe, component: Size}
      - entity_go: {name: bury}
refs:                      # ChildOf always is one
  Target: [.entity]
  Inventory: ['.items[]']
`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	want, err := upcast.New(upcast.Definition{
		Versions: []upcast.Version{
			{Number: 3, Steps: []upcast.Step{
				upcast.AddComponent("Mana", map[string]int{"current": 0}, "Player"),
				upcast.DropComponent("Legacy"),
				upcast.JQ("Position", "{x: (.x * 100), y: (.y * 100)}"),
				upcast.EntityJQ(".Position = .Transform.pos | del(.Transform)", "Transform"),
				upcast.Func("größe", "Size", convertStats),
				upcast.EntityFunc("bury", bury),
			}},
			{Number: 2, Steps: []upcast.Step{
				upcast.RenameField("Health", "hp", "current"),
				upcast.DefaultField("Health", "max", 100),
				upcast.DropField("Health", "regen"),
				upcast.RenameComponent("Pos", "Position"),
			}},
		},
		Refs: map[string][]string{"Target": {".entity"}, "Inventory": {".items[]"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, []byte(want.Document()), "", "\t"); err != nil {
		t.Fatal(err)
	}
	utf16 := func(order unicode.Endianness, text string) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(gameSchema) }
	for name, text := range map[string]string{
		"clean":               gameSchema,
		"BOM and CRLF":        "\ufeff" + edit("\n", "\r\n"),
		"CR":                  edit("\n", "\r"),
		"UTF-16LE":            utf16(unicode.LittleEndian, edit("\n", "\r\n")),
		"UTF-16BE JSON":       utf16(unicode.BigEndian, indented.String()),
		"a tab for 2 spaces":  edit("  ", "\t"),
		"a tab for 4 spaces":  edit("    ", "\t"),
		"tabs after dashes":   edit("- ", "-\t", "  ", "\t"),
		"no-break spaces":     edit("\n  ", "\n\u00a0\u00a0"),
		"blank lines":         edit("\n", " \t\n\t\n"),
		"document markers":    "# a title\n---\n" + gameSchema + "---\n",
		"spelt versions":      edit("version: 2", `version: "2"`, "version: 3", "version: 3.0", "versions:", "versions:\n  - version: 1"),
		"one name for a list": edit("[Player]", "Player", "[.entity]", ".entity"),
		"aliases":             edit("{component: Health, from", "{component: &h Health, from", "component: Health", "component: *h"),
		"a code fence":        "```yaml\n" + gameSchema + "```\n",
		"JSON with comments":  "// a title\n" + indented.String(),
		"stored":              string(want.Document()),
		"JSON with a BOM":     "\ufeff" + indented.String(),
		"a trailing comma":    strings.Replace(indented.String(), `"Legacy"`, `"Legacy",`, 1),
	} {
		if got, err := upcast.Parse(name, []byte(text)); err != nil || got.Document() != want.Document() {
			t.Errorf("%s: got %s, %v", name, got.Document(), err)
		}
	}
}

func stepFile(step string) string { return "versions:\n- version: 2\n  steps:\n  - " + step + "\n" }

func TestValuesInFiles(t *testing.T) {
	t.Parallel()
	valueOf := func(schema *upcast.Schema) ecs.Value {
		state, err := schema.State(t.Context(), stateOf(`{"1":{"K":1}}`), 2)
		if err != nil {
			t.Fatal(err)
		}
		return state.Value("1", "A")
	}
	for yaml, want := range map[string]ecs.Value{
		`{z: 1.10, a: -0, id: 184467440737095516159, e: 1e400}`: `{"z":1.10,"a":-0,"id":184467440737095516159,"e":1e400}`,
		`[+5, .5, -.5, 2., 1_000, 0xff, 0o17]`:                  `[5,0.5,-0.5,2,1000,255,15]`,
		`[.nan, .inf, -.inf, True, ~, no, "12", 2026-01-05]`:    `["NaN","Infinity","-Infinity",true,null,"no","12","2026-01-05"]`,
		`{1: !!str 2, "": []}`:                                  `{"1":"2","":[]}`,
	} {
		schema := parse(t, stepFile("add_component: {component: A, value: "+yaml+"}"))
		if got, stored := valueOf(schema), valueOf(parse(t, string(schema.Document()))); got != want || stored != want {
			t.Errorf("%s gave %s, and once stored %s; want %s", yaml, got, stored, want)
		}
	}
	escaped := parse(t, `{"versions":[{"version":2,"steps":[{"add_component":{"component":"A","value":"\ud83d\ude00\/\u0000"}}]}]}`)
	if got := valueOf(escaped); got != `"😀/\u0000"` {
		t.Errorf("JSON escapes gave %s", got)
	}
}

func TestMistakesInFilesNameTheirLine(t *testing.T) {
	t.Parallel()
	bomb := "a0: &a0 [x, x, x, x]\n"
	for i := range 30 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	for _, c := range []struct{ text, want string }{
		{"versions:\n- version: 2\n- version: 4\n", "line 3: version 3 is missing"},
		{"versions:\n- version: 3\n", "line 2: version 2 is missing"},
		{"versions:\n- version: 2\n- version: 2\n", "line 3: version 2 is listed twice"},
		{"versions:\n- version: 2.5\n", "line 2: a version is a whole number"},
		{"versions:\n- steps: []\n", "line 2: this version lacks its number"},
		{"versions:\n- version: 1\n  steps: [drop_component: {component: A}]", "line 2: version 1 cannot have steps"},
		{"versions: []\nref: {}\n", `line 2: unknown key "ref"`},
		{"versions: []\nversions: []\n", `line 2: the key "versions" appears twice`},
		{"versions:\n  version: 2\n", "line 2: versions must be a list"},
		{"versions: []\n---\nrefs: {}\n", "line 2: a second document"},
		{"refs:\n  A: [entity]\n", `line 2: refs of "A": "entity": a path starts with a dot`},
		{"refs:\n  A: ['.a[']\n", `line 2: refs of "A"`},
		{"refs:\n  A: [.items[]]\n", "needs quotes"},
		{"refs: {}\n# gr\xf6\xdfe\n", "line 2: the text is not UTF-8"},
		{"@versions: []", "line 1: found character"},
		{"versions:\n- version:\u00a02\n  steps: []", "line 2: a no-break space"},
		{"# nothing\n", "empty"},
		{"&a [*a]", "aliases"},
		{bomb, "aliases"},
		{stepFile("rename_feild: {}"), `line 4: unknown step "rename_feild"`},
		{stepFile("drop_field:\n      component: A\n      feild: x"), `line 6: unknown key "feild"`},
		{stepFile("drop_component:\n    component: A"), `line 5: unknown key "component" beside drop_component`},
		{stepFile("drop_field: {component: A}"), `line 4: drop_field lacks "field"`},
		{stepFile("rename_component: {from: A, to: A}"), "line 4: version 2, step 1 (rename_component): it renames"},
		{stepFile("add_component: {component: A, value: null}"), "a marker is {}"},
		{stepFile("add_component: {component: A, value: {x:0}}"), "line 4: YAML reads"},
		{stepFile("add_component: {component: A, value: 010}"), "line 4: 010 could be"},
		{stepFile("add_component: {component: A, value: 1,5}"), `line 4: unknown key "5"`},
		{stepFile("jq: {component: A, program: {x: .y}}"), "line 4: program must be text"},
		{stepFile("jq: {component: A, program: '.a |'}"), "line 4: version 2, step 1 (jq)"},
		{stepFile("jq: {component: A, program: now}"), "clock"},
		{"{\n\t\"versions\": [\n\t\t{\"version\": 2,\n\t\t\"step\": []}]}", `line 4: unknown key "step"`},
		{"{\n\"versions\": []\n\"refs\": {}}", "line 3: invalid character"},
	} {
		_, err := upcast.Parse("game.yaml", []byte(c.text))
		wantInvalid(t, err, "game.yaml: ", c.want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(gameSchema))
	f.Add([]byte(parse(f, gameSchema).Document()))
	f.Add([]byte(stepFile("default_field: {component: &a A, field: *a, value: [.5, 0x1, {k: ~}]}")))
	f.Fuzz(func(t *testing.T, data []byte) {
		schema, err := upcast.Parse("fuzz", data)
		if err != nil {
			if !errors.Is(err, ecs.ErrInvalid) {
				t.Fatalf("%v does not match ErrInvalid", err)
			}
			return
		}
		if _, err := ecs.ParseValue([]byte(schema.Document())); err != nil {
			t.Fatalf("the stored form %s: %v", schema.Document(), err)
		}
		stored, err := upcast.FromDocument(schema.Document())
		if err != nil || stored.Document() != schema.Document() {
			t.Fatalf("%s came back as %s, %v", schema.Document(), stored.Document(), err)
		}
	})
}
