package viewer_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/server"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/viewer"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

func TestEveryFileIsServedWithATypeAndThePolicy(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	viewer.Register(mux)
	names, err := fs.Glob(os.DirFS("static"), "*")
	if err != nil || len(names) == 0 {
		t.Fatalf("no files: %v", err)
	}
	for _, name := range names {
		request, answer := httptest.NewRequest(http.MethodGet, "/viewer/"+name, nil), httptest.NewRecorder()
		mux.ServeHTTP(answer, request)
		header := answer.Header()
		if answer.Code != http.StatusOK || header.Get("Content-Type") == "" || !strings.Contains(header.Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s: %d %v", name, answer.Code, header)
		}
		request.Header.Set("If-None-Match", header.Get("ETag"))
		again := httptest.NewRecorder()
		if mux.ServeHTTP(again, request); again.Code != http.StatusNotModified {
			t.Errorf("%s again: %d", name, again.Code)
		}
	}
}

// arena has ann walking east between two posts for 20 ticks, with a gap after 10.
// She is robbed at 4; tick 21 restores tick 3, and 22 upgrades.
func (p *page) recordArena() {
	var lines strings.Builder
	for tick := range 21 {
		if tick == 11 || tick == 12 {
			continue
		}
		gold, slime := 10+tick, `,"slime":{"Slime":{},"Position":{"x":50,"y":80.5}}`
		if tick >= 4 {
			gold, slime = 0, ""
		}
		fmt.Fprintf(&lines, `{"tick":%d,"inputs":{"step":%d},"resources":{"Weather":"sun"},"entities":{
			"ann":{"Team":"red","Gold":%d,"Position":{"x":%d,"y":50},"Velocity":{"x":5,"y":0}},"bag":{"ChildOf":"ann"},
			"post-2":{"Position":{"x":0,"y":0}},"post-10":{"Position":{"x":100,"y":100}}%s}}`, tick, tick, gold, 5*tick, slime)
		lines.WriteString("\r")
	}
	p.call("POST arena/ticks", strings.NewReplacer("\n", "", "\r", "\n").Replace(lines.String()))
	p.call("PUT arena/tags/calm?at=3", "")
	p.call("POST arena/fork?name=what-if&at=15", "")
	p.call("POST arena/restore?to=calm&reason=<b>theft", "")
	p.call("POST arena/upgrade", "versions: [{version: 2, steps: [rename_component: {from: Gold, to: Purse}]}]")
}

// The scenes share one browser, since starting it costs more than most of them do.
func TestInABrowser(t *testing.T) {
	t.Parallel()
	shared := newPage(t)
	shared.open("")
	shared.until(`document.querySelector("#map-empty").textContent.includes("worldctl demo")`, "true")
	shared.recordArena()
	shared.shows("#world-name", "arena")

	for _, scene := range []struct {
		name string
		play func(*page)
	}{
		{"worlds and marks", worldsAndMarks},
		{"keyboard and address", keyboardAndAddress},
		{"map", mapScene},
		{"search and inspector", searchAndInspector},
		{"diff", diff},
		{"random moves equal fresh loads", randomMoves},
		{"exact numbers and markup as text", exactness},
		{"live", live},
		{"token", token},
		{"ten thousand entities", crowd},
		{"history and plot after outages", outages},
		{"a world replaced under its name", replaced},
		{"live with gaps between ticks", gaps},
		{"a history longer than the window", longHistory},
		{"a tick larger than the window", hugeTick},
		{"search for an id that is gone", searchByID},
		{"a walker in a real recording", realWalker},
		{"links to ticks that are not there", missingTicks},
		{"differences deep in a value", deepDifferences},
		{"forks", forks},
		{"find", find},
		{"a huge world", hugeWorld},
		{"tokens in the address", awkwardTokens},
		{"lists by keyboard", listsByKeyboard},
		{"a low window", lowWindow},
		{"colours of a link", colours},
	} {
		t.Run(scene.name, func(t *testing.T) {
			p := *shared
			p.t = t
			scene.play(&p)
		})
	}
}

func worldsAndMarks(p *page) {
	p.open("")
	p.isAt(22)
	p.shows("#worlds .clip", "arena", "what-if")
	p.shows("#worlds .branch + .clip", "what-if")
	p.shows("#marks .mark", "calm", "fork what-if", "restore: <b>theft", "upgrade to v2")
	p.click("#marks .tag")
	p.isAt(3)
	p.do(chromedp.MouseClickXY(p.point("#timeline", 12.0/22, 0.5)))
	p.isAt(10)

	p.click("#worlds li:nth-child(2) a")
	p.isAt(15)
	p.shows("#marks .mark", "forked from arena")
	p.until("location.hash", "#world=what-if&tick=15") // Chromium drops a step back that a write of the address overtakes
	p.eval("history.back()")
	p.shows("#world-name", "arena")

	// The page writes its address on a timer, which must not undo a link followed just before it fires.
	p.until(`(async () => {
		const { writeAddress } = await import("./viewer/address.js");
		const later = window.setTimeout;
		let write;
		window.setTimeout = (callback) => (write = callback);
		writeAddress(() => ({ world: "arena" }));
		window.setTimeout = later;
		if (!write) return "another write is pending";
		location.hash = "#world=what-if";
		write();
		return location.hash;
	})()`, "#world=what-if")

	p.open("world=nowhere")
	p.shows("#problem-text", "There is no world “nowhere”.")
	p.open("world=arena&tick=99")
	p.until(`document.querySelector("#problem-text").textContent.includes("22")`, "true")
}

func keyboardAndAddress(p *page) {
	p.open("world=arena&tick=9&entity=ann")
	p.isAt(9)
	for _, move := range []struct {
		keys string
		tick int
	}{
		{kb.ArrowRight + kb.ArrowRight, 13},
		{kb.ArrowLeft, 10},
		{".", 15},
		{",", 3},
		{kb.End, 22},
		{kb.Home, 0},
		{"++ ", 22},
		{"j", 0},
		{"ghead-2\r", 20},
		{"+++++j", 0},
		{"gcalm\r", 3},
	} {
		p.press(move.keys)
		p.isAt(move.tick)
		p.shows("[aria-pressed=true]:not(.number)") // play has stopped
	}
	p.press(kb.ArrowDown)
	p.until("location.hash", "#world=arena&tick=3&entity=bag")
	p.press(kb.Escape)
	p.until("location.hash", "#world=arena&tick=3")
	p.shows("#components .component", `Weather"sun"`, "tick's inputsstep3")
	p.press("?")
	p.shows("dialog[open] h2", "Keys")
}

func mapScene(p *page) {
	p.open("world=arena&tick=13")
	p.isAt(13)
	p.until(`[...document.querySelector("#map-source")].map((option) => option.text + option.selected)`, "Positiontrue,Velocityfalse")
	end, _ := p.findRed()
	p.press(kb.Home)
	p.isAt(0)
	p.fill("#tick", "10")
	p.isAt(10)
	start, y := p.findRed()
	p.do(chromedp.MouseClickXY(start, y))
	p.shows("#subject", "ann")
	p.press(kb.Escape)

	// The next commit takes 20 seconds to show, so ann must be seen on her way.
	p.fill("#speed", "0.05")
	p.click("#play")
	p.isAt(13)
	p.until(fmt.Sprintf("((x) => x > %f && x < %f)(%s.x)", start+2, end-2, spot), "true")
	p.press("k")
	p.until(fmt.Sprintf("Math.abs(%s.x - %f) < 1", spot, end), "true")

	p.call("POST table/ticks", `{"tick":0,"entities":{"1":{"x":1,"y":2,"Body":{"at":{"x":1,"y":0,"z":2}}},`+
		`"car-7":{"x":1,"y":1},"2":{"x":1,"y":3,"v":1,"mass":2},"3":{"x":2,"y":2,"Ore":9}}}`+"\n"+`{"tick":1,"entities":{"1":{"hp":3}}}`)
	p.open("world=table&tick=0")
	p.until(`[...document.querySelector("#map-source")].map((option) => option.text).sort().join("; ")`, "Body.at; Body.at (x, z); x, y")
	p.shows("#legend li", "Body 1", "entity 1", "Ore 1", "car 1")
	p.press(kb.End)
	p.until(`document.querySelector("#map-empty").textContent.startsWith("Nothing to map")`, "true")
}

func searchAndInspector(p *page) {
	p.open("world=arena&tick=3")
	p.shows("#entities .id", "ann", "bag", "post-2", "post-10", "slime")
	p.press("/childof ANN")
	p.shows("#entities .id", "bag")
	p.press("\r")
	p.click("#components .reference")
	p.shows("#subject", "ann")
	p.shows("#components .name", "Gold", "Position", "Team", "Velocity")
	p.shows("#plot-name, #plot-reading", "Gold", "13 at tick 3")
	p.click("#components .field .number")
	p.shows("#plot-name, #plot-reading", "Position.x", "15 at tick 3")
	p.shows("#history [aria-selected=true] .value", "13", `{"x":15,"y":50}`)
	p.click("#history .future")
	p.isAt(4)
	p.do(chromedp.MouseClickXY(p.point("#plot", 0.999, 0.5)))
	p.isAt(22)
	p.shows("#history [aria-selected=true] .actor", "worldstore:upgrade", "worldstore:upgrade")
}

func diff(p *page) {
	p.open("world=arena&tick=3")
	p.isAt(3)
	p.press("[" + kb.ArrowRight)
	p.isAt(4)
	p.press("]")
	p.shows("#diff-summary", "4 changes to 2 entities, from 3 to 4")
	p.shows("#changes .row", "annPositionx 15→x 20", "annPurse13→0", `slimePositionremoved{"x":50,"y":80.5}`, "slimeSlimeremoved{}")
	p.fill("#diff-to", "no-such-tag")
	p.until(`document.querySelector("#diff-summary").textContent.includes('"no-such-tag"')`, "true")
}

// randomMoves drives a player of its own, through long and short strides and every turn of its tapes.
func randomMoves(p *page) {
	p.open("world=arena")
	p.isAt(22)
	p.until(`(async () => {
		const { Player } = await import("./viewer/player.js");
		const api = await import("./viewer/api.js");
		const { State } = await import("./viewer/state.js");
		const spell = (state) => JSON.stringify([state.commit.version, state.commit.inputs, state.ids(),
			[...state.entities].map(([id, components]) => [id, [...components].sort()]).sort()]);
		let seed = 7, now = performance.now();
		const random = (n) => (seed = (seed * 48271) % 2147483647) % n;
		const player = new Player(() => {}, () => {});
		player.open((await api.worlds()).find(({ name }) => name === "arena"));
		await player.seek("first");
		const loads = new Map();
		for (let move = 0; move < 120 || (loads.size <= 8 && move < 2000); move++) {
			const choice = random(8);
			player.speed = [10, 60, 200][random(3)];
			if (choice === 0) await player.seek(random(23));
			else if (choice < 3) player.play(random(2) ? 1 : -1);
			else if (choice < 6) player.step(random(7) - 3);
			player.advance((now += 30));
			const [tick, got] = [player.tick, spell(player.state)];
			if (!loads.has(tick)) {
				const fresh = new State();
				fresh.reset((await api.get("arena", "play", { from: tick, to: tick }))[0]);
				loads.set(tick, spell(fresh));
			}
			if (got !== loads.get(tick)) return "move " + move + ", tick " + tick + ": " + got + " is not " + loads.get(tick);
			await new Promise((resolve) => setTimeout(resolve, 2)); // lets the tapes fill
		}
		return loads.size > 8 ? "equal" : "it hardly moved";
	})()`, "equal")
}

func exactness(p *page) {
	const markup, id = `<img src=x onerror=alert(1)>&"/#`, "18446744073709551615"
	world := url.PathEscape(markup)
	p.call("POST "+world+"/ticks", fmt.Sprintf(
		`{"tick":9007199254740993,"entities":{%[2]q:{"N":{"2":9007199254740993,"1":1.10,"z":-0}},"18446744073709551614":{"N":1},"__proto__":{"constructor":{}}}}
{"tick":9007199254740995,"events":[{"entity":%[1]q,"component":%[1]q,"data":{%[1]q:"<b>\\}"},"actor":%[1]q}]}`, markup, id))
	p.call("PUT "+world+"/tags/"+world, "")
	p.open("world=" + url.QueryEscape(markup) + "&tick=9007199254740994&entity=" + id)
	p.isAt("9007199254740993")
	p.shows("#entities .id", "18446744073709551614", id, "__proto__")
	p.shows("#components .key, #components .number", "2", "9007199254740993", "1", "1.10", "z", "-0")

	p.press(kb.ArrowRight)
	p.isAt("9007199254740995")
	p.shows("#entities .id", "18446744073709551614", id, markup, "__proto__")
	p.press(kb.ArrowDown)
	p.shows("#world-name, #subject, #components :is(.name, .key), #history :is(.name, .actor), .mark", markup, markup, markup, markup, markup, markup, markup)
	p.shows("#components .string", `"<b>\}"`)
	p.until("location.hash", "#world="+url.QueryEscape(markup)+"&tick=9007199254740995&entity="+url.QueryEscape(markup))
	p.press("d")
	p.shows("#changes .id", markup)
	p.until(`document.querySelectorAll("b, img:not(.brand img)").length`, "0")
}

func live(p *page) {
	score := func(tick, n int) string { return fmt.Sprintf(`{"tick":%d,"entities":{"ann":{"Score":%d}}}`, tick, n) }
	stop := p.serve(server.Config{})
	p.call("POST match/ticks", score(1, 10))
	p.open("world=match&entity=ann")
	p.isAt(1)
	p.press("v")
	p.until("location.hash", "#world=match&tick=live&entity=ann")
	p.call("POST match/ticks", score(2, 20))
	p.shows("#components .number, #history-count", "20", "2 events")

	stop()
	p.serve(server.Config{Address: strings.TrimPrefix(p.url, "http://")})
	p.call("POST match/ticks", score(3, 30))
	p.shows("#components .number, #problem", "30")

	log, err := p.store.Log(p.t.Context(), "match")
	must(p.t, err)
	_, err = log.Rewind(p.t.Context(), ecs.AtTick(1), eventstore.RewindOptions{KeepAs: "replayed", Takeover: true})
	must(p.t, err)
	p.call("POST match/ticks", score(2, 77))
	p.shows("#history .value", "10", "77")
	p.shows("#components .number, #live[aria-pressed=true]", "77", "Live")
}

func token(p *page) {
	p.serve(server.Config{Token: "writer", ReadToken: "reader"})
	p.open("world=arena&tick=live")
	p.shows("dialog[open] h2", "This server needs a token")
	p.fill("#token", "guess")
	p.shows("dialog[open] p", "That token was refused.")
	p.fill("#token", "reader")
	p.isAt(22)

	p.serve(server.Config{ReadToken: "another"})
	p.open("token=another&world=arena&tick=2")
	p.isAt(2)
	p.until("location.hash", "#world=arena&tick=2")
}

// crowd checks what keeps a large world smooth: a page whose size does not grow with it.
func crowd(p *page) {
	var lines strings.Builder
	for tick, count := range []int{10_000, 1000, 1000, 1000} {
		events := make([]string, count)
		for i := range events {
			events[i] = fmt.Sprintf(`{"entity":"%d","component":"Position","data":{"x":%d.5,"y":%d}}`, i, i%100+tick, i/100)
		}
		fmt.Fprintf(&lines, `{"tick":%d,"events":[%s]}`+"\n", tick, strings.Join(events, ","))
	}
	p.call("POST crowd/ticks", lines.String())
	p.open("world=crowd&tick=0&entity=9999")
	p.shows("#entity-count, #entities [aria-selected=true] .id", "10,000", "9999")
	p.press(" ")
	p.isAt(3)
	p.press("d")
	p.shows("#diff-summary", "1,000 changes to 1,000 entities, from 2 to 3")
	p.press("/9998")
	p.shows("#entity-count", "1 of 10,000")
	p.until(`document.querySelectorAll("*").length < 1000`, "true")
}
