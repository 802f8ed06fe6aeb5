package viewer_test

import (
	"fmt"
	"os"
	"strings"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/server"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/savefile"
)

func searchByID(p *page) {
	p.call("POST walkers/ticks", `{"tick":0,"entities":{"59":{"x":0.5}}}
{"tick":5,"entities":{"32":{"x":1},"59":{"x":0.5}}}
{"tick":9,"entities":{"59":{"x":0.1327},"132":{"x":2}}}`)
	p.open("world=walkers")
	p.isAt(9)
	p.press("/32")
	p.shows("#entities .id", "132", "59")
	p.press("\r")
	p.isAt(5)
	p.shows("#subject, #components .number", "32", "1")
	p.press("/0.5\r")
	p.shows("#subject", "59")
}

func realWalker(p *page) {
	table, err := os.Open(pgtest.Data(p.t, "pedestrians/n56_cam1.csv"))
	must(p.t, err)
	defer table.Close()
	_, err = savefile.Import(p.t.Context(), p.store, "n56", table, savefile.ImportOptions{})
	must(p.t, err)
	p.open("world=n56")
	p.until(`document.querySelector("#entities .id") !== null`, "true")
	p.press("/32\r")
	p.isAt(1690)
	p.shows("#subject, #entities [aria-selected=true] .id", "32", "32")
}

func missingTicks(p *page) {
	p.scores("pruned", 100, 0, 1, 2, 3, 4)
	_, err := p.log("pruned").Prune(p.t.Context(), ecs.AtTick(2), eventstore.PruneOptions{})
	must(p.t, err)
	for _, link := range []struct {
		position, message string
		tick              int
	}{
		{"1", "tick 1 was pruned", 2},
		{"2001-01-01T00:00:00+02:00", "was pruned", 2},
		{"99", "out of range", 4},
		{"no-such-tag", "no-such-tag", 4},
	} {
		p.open("world=pruned&entity=ann&tick=" + link.position)
		p.isAt(link.tick)
		p.shows("#history .value", "102", "103", "104")
		p.until(fmt.Sprintf(`document.querySelector("#problem:not([hidden])")?.textContent.includes(%q)`, link.message), "true")
	}
}

func deepDifferences(p *page) {
	zeros, text := strings.Repeat("0,", 500), strings.Repeat("la ", 200)
	p.call("POST deep/ticks", fmt.Sprintf(`{"tick":0,"entities":{"e":{"A":[%[1]s1],"B":{"bag":{"slots":[%[1]s{"n":1}]}},"C":"%[2]sday","D":[1,%[1]s2],"E":[%[1]s1]}}}
{"tick":1,"entities":{"e":{"A":[%[1]s2],"B":{"bag":{"slots":[%[1]s{"n":5}]}},"C":"%[2]snight","D":[%[1]s2],"E":[%[1]s1,9]}}}`, zeros, text))
	p.open("world=deep")
	p.isAt(1)
	p.press("d")
	p.shows("#changes .row > :last-child",
		"[500] 1→[500] 2", "bag.slots[500].n 1→bag.slots[500].n 5", `…a la la day"→…a la la night"`, "[0] 1", "[501] 9")
}

func forks(p *page) {
	p.scores("trunk", 100, 0, 1, 2, 3, 4, 5)
	p.call("POST trunk/fork?name=twig&at=3", "")
	p.open("world=trunk")
	p.isAt(5)
	p.press("d")
	p.shows("#diff-summary", "2 changes to 2 entities, from 4 to 5")
	p.eval(`(document.querySelector("#diff-other").value = "twig", document.querySelector("#diff-other").dispatchEvent(new Event("change")))`)
	p.shows("#diff-summary", "2 changes to 2 entities, from 4 to 3 of twig")

	rewind := func(to ecs.Tick, keepAs string) {
		_, err := p.log("trunk").Rewind(p.t.Context(), ecs.AtTick(to), eventstore.RewindOptions{KeepAs: keepAs, Takeover: true})
		must(p.t, err)
	}
	// Neither a fork whose parent is rewound nor a tick that a rewind keeps has any reason to move.
	for i, world := range []string{"twig", "trunk"} {
		p.open("world=" + world + "&tick=1")
		p.isAt(1)
		rewind(ecs.Tick(4-i), "before-"+world)
		p.until(fmt.Sprintf(`document.querySelector("#world-facts").textContent.includes("forked from before-%s")`, world), "true")
		p.shows("#entities .id", "ann", "bob")
		p.isAt(1)
	}
}

func awkwardTokens(p *page) {
	p.serve(server.Config{ReadToken: "a+b/c=="})
	for _, token := range []string{"a+b/c==", "a%2Bb%2Fc%3D%3D"} {
		p.open("world=arena&tick=2&token=" + token)
		p.isAt(2)
	}
	for _, token := range []string{"clé", "ключ"} {
		p.open("world=arena&tick=3&token=" + token)
		p.until(`document.querySelector("dialog[open] p")?.textContent.includes("ASCII")`, "true")
		p.fill("#token", "a+b/c==")
		p.isAt(3)
	}
}

func listsByKeyboard(p *page) {
	tabTo := func(id string) {
		for range 30 {
			if p.press(kb.Tab); p.eval("document.activeElement.id") == id {
				return
			}
		}
		p.t.Fatalf("Tab does not reach #%s", id)
	}
	p.scores("keys", 100, 0, 10, 20, 30)
	p.open("world=keys&tick=0&entity=ann")
	p.shows("#history .tick", "0", "10", "20", "30")
	p.eval(`document.querySelector("#tab-diff").focus()`)
	tabTo("history")
	p.press(kb.ArrowDown + kb.ArrowDown + "\r")
	p.isAt(20)
	p.shows("#subject", "ann")

	p.press("d")
	p.shows("#changes .id", "ann", "bob")
	p.eval(`document.querySelector("#diff-to").focus()`)
	tabTo("changes")
	p.press(kb.ArrowDown + kb.ArrowDown + "\r")
	p.shows("#subject", "bob")
}

func lowWindow(p *page) {
	p.do(chromedp.EmulateViewport(1366, 650))
	defer p.do(chromedp.ResetViewport())
	var components strings.Builder
	for i := range 20 {
		fmt.Fprintf(&components, `"Skill%d":%d,`, i, i)
	}
	p.call("POST low/ticks", `{"tick":0,"entities":{"ann":{`+components.String()+`"Position":{"x":1,"y":2}}}}`)
	p.open("world=low&entity=ann")
	p.point("#plot", 0, 0)
	p.until(`["history", "components"].map((id) => document.getElementById(id).getBoundingClientRect())
		.every(({ height, bottom }) => height >= 8 * 22 && bottom <= innerHeight)`, "true")
}

func colours(p *page) {
	unit := func(team string) string {
		return fmt.Sprintf(`%[1]q:{"Team":%[1]q,"Position":{"x":%d,"y":0}}`, team, len(team))
	}
	// The teams "ants" and "elks" would choose the same colour.
	p.call("POST teams/ticks", fmt.Sprintf(`{"tick":0,"entities":{%s,%s}}`+"\n"+`{"tick":1,"entities":{%[2]s,%s,%s}}`,
		unit("zebras"), unit("wolves"), unit("ants"), unit("elks")))
	const dots = `[...document.querySelectorAll("#entities .dot")].map((dot) => dot.style.background).join(";")`
	p.open("world=teams&tick=1")
	p.shows("#entities .id", "ants", "elks", "wolves")
	fresh := p.eval(dots)
	p.until(fmt.Sprintf("new Set(%s.split(';')).size", dots), "3")
	p.open("world=teams&tick=0")
	p.shows("#entities .id", "wolves", "zebras")
	p.press(kb.ArrowRight)
	p.until(dots, fresh)
}
