package viewer_test

import (
	"fmt"
	"strings"
	"time"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/server"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

func (p *page) log(world string) *eventstore.Log {
	log, err := p.store.Log(p.t.Context(), world)
	must(p.t, err)
	return log
}

// scores records ann and bob at each tick, with scores that differ from tick to tick and from base to base.
func (p *page) scores(world string, base int, ticks ...int) {
	var lines strings.Builder
	for _, tick := range ticks {
		fmt.Fprintf(&lines, `{"tick":%d,"entities":{"ann":{"Score":%d},"bob":{"Score":%d}}}`+"\n", tick, base+tick, -base-tick)
	}
	p.call("POST "+world+"/ticks", lines.String())
}

// agreesWithStore compares the whole of a short History, and the plot of Score, with the store.
func (p *page) agreesWithStore(world, entity string) {
	p.t.Helper()
	stored, err := p.log(world).World(p.t.Context())
	must(p.t, err)
	var rows []string
	query := eventstore.HistoryQuery{Filter: eventstore.Filter{Entities: []string{entity}}}
	for event, err := range p.log(world).History(p.t.Context(), stored.First, stored.Head, query) {
		must(p.t, err)
		rows = append(rows, fmt.Sprint(event.Tick), string(event.Data))
	}
	p.shows("#history :is(.tick, .value)", rows...)
	if from, to := p.plotAgreesWithStore(world, entity, "Score"); from != stored.First || to != stored.Head {
		p.t.Fatalf("the plot spans ticks %d to %d, want %d to %d", from, to, stored.First, stored.Head)
	}
	p.shows("#problem")
}

// plotAgreesWithStore moves the pointer from one end of the plot to the other, and returns the ticks there.
func (p *page) plotAgreesWithStore(world, entity, component string) (from, to ecs.Tick) {
	p.t.Helper()
	p.point("#plot", 0, 0)
	p.shows("#plot-name", component)
	readings := p.eval(`(async () => {
		await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))); // the canvas learns its size
		const plot = document.querySelector("#plot"), { left, width } = plot.getBoundingClientRect(), readings = new Set();
		for (let i = -1; i <= 13; i++) {
			plot.dispatchEvent(new PointerEvent("pointermove", { clientX: left + width * i / 12 }));
			readings.add(document.querySelector("#plot-reading").textContent);
		}
		plot.dispatchEvent(new PointerEvent("pointerleave"));
		return [...readings].join("\n");
	})()`)
	for i, reading := range strings.Split(readings, "\n") {
		var value ecs.Value
		if _, err := fmt.Sscanf(reading, "%s at tick %d", &value, &to); err != nil {
			p.t.Fatalf("the plot reads %q", readings)
		}
		state, err := p.log(world).State(p.t.Context(), ecs.AtTick(to), eventstore.Filter{Entities: []string{entity}, Components: []string{component}})
		must(p.t, err)
		if want := state.Value(entity, component); value != want {
			p.t.Fatalf("the plot reads %s, and the store has %s", reading, want)
		}
		if i == 0 {
			from = to
		}
	}
	return from, to
}

func outages(p *page) {
	game := *p // writes through another server, which stays up
	proxy := pgtest.NewProxy(p.t, p.store.Pool().Config().ConnString())
	store, err := eventstore.Open(p.t.Context(), proxy.URL())
	must(p.t, err)
	p.t.Cleanup(store.Close)
	p.store = store
	stop := p.serve(server.Config{})
	game.scores("outage", 100, 0)
	p.open("world=outage&tick=live&entity=ann")
	game.agreesWithStore("outage", "ann")

	// outage leaves the page a tick ahead of its History, or with another entity's History to load.
	outage := func(tick int, begin, end func()) {
		game.scores("outage", 100, tick)
		p.isAt(tick)
		game.scores("outage", 100, tick+1)
		p.isAt(tick + 1)
		begin()
		p.until(`document.querySelector("#problem").hidden`, "false")
		game.scores("outage", 100, tick+2)
		time.Sleep(3 * time.Second)
		end()
		game.scores("outage", 100, tick+3)
		p.isAt(tick + 3)
	}
	outage(1, func() {
		stop()
		p.shows("#plot-reading", "102 at tick 2")
	}, func() { p.serve(server.Config{Address: strings.TrimPrefix(p.url, "http://")}) })
	game.agreesWithStore("outage", "ann")

	outage(5, func() {
		proxy.Refuse(true)
		proxy.Cut()
		p.click("#entities .row:nth-child(2)")
		p.shows("#subject, #plot-reading, #history .row", "bob")
	}, func() { proxy.Refuse(false) })
	game.agreesWithStore("outage", "bob")
}

func replaced(p *page) {
	p.scores("again", 100, 0, 1, 2)
	for i, tick := range []string{"live", "1"} {
		p.open("world=again&entity=ann&tick=" + tick)
		p.agreesWithStore("again", "ann")
		// The same ticks and more, so that only its identity tells the new world from the old.
		must(p.t, p.log("again").Drop(p.t.Context(), eventstore.DropOptions{Takeover: true}))
		base := 200 + 100*i
		p.scores("again", base, 0, 1, 2, 3)
		p.agreesWithStore("again", "ann")
		p.until(`document.querySelector("#components .number")?.textContent - document.querySelector("#tick").value`, fmt.Sprint(base))
	}
}

func gaps(p *page) {
	p.scores("gaps", 100, 0)
	p.open("world=gaps&tick=live&entity=ann")
	for tick := 10; tick <= 30; tick += 10 {
		p.agreesWithStore("gaps", "ann")
		p.scores("gaps", 100, tick)
	}
	p.agreesWithStore("gaps", "ann")
}

// busyTicks change 300 of ann's components each. Her Level comes last, and changes only at tick 660.
func busyTicks(from, to, step int) string {
	var lines strings.Builder
	for tick := from; tick <= to; tick += step {
		fmt.Fprintf(&lines, `{"tick":%d,"events":[`, tick)
		for i := range 300 {
			fmt.Fprintf(&lines, `{"entity":"ann","component":"c%d","data":%d},`, i, tick)
		}
		fmt.Fprintf(&lines, `{"entity":"ann","component":"Level","data":%d}]}`+"\n", 7+tick/660)
	}
	return lines.String()
}

func longHistory(p *page) {
	// The limit of 20,000 events falls inside tick 660, before its new Level.
	p.call("POST long/ticks", busyTicks(0, 1200, 10))
	p.open("world=long&tick=0&entity=ann")
	p.shows("#history-count", "19,801 events in ticks 0 to 659")
	p.click("#components .number")
	for _, at := range []struct {
		tick, level ecs.Tick
		count       string
	}{
		{650, 7, "19,801 events in ticks 0 to 659"},
		{1200, 8, "9,900 events in ticks 871 to 1200"}, // in which Level never changes
		{660, 8, "19,501 events in ticks 496 to 1149"},
	} {
		p.fill("#tick", fmt.Sprint(at.tick))
		p.shows("#plot-reading, #history-count", fmt.Sprintf("%d at tick %d", at.level, at.tick), at.count)
		if from, to := p.plotAgreesWithStore("long", "ann", "Level"); at.tick < from || at.tick > to {
			p.t.Fatalf("at tick %d, the plot spans %d to %d", at.tick, from, to)
		}
	}

	// Live, the window slides, and what falls out of it still counts.
	p.press("v")
	p.shows("#history-count", "9,900 events in ticks 874 to 1200")
	p.call("POST long/ticks", busyTicks(1201, 1240, 1))
	p.shows("#history-count", "20,100 events in ticks 940 to 1240")
	p.plotAgreesWithStore("long", "ann", "Level")
}

func hugeTick(p *page) {
	var events strings.Builder
	for i := range 20_001 {
		fmt.Fprintf(&events, `,{"component":"Count","data":%d}`, i)
	}
	p.call("POST huge/ticks", `{"tick":0,"events":[{"component":"Count","data":-1}]}`+"\n"+`{"tick":5,"events":[`+events.String()[1:]+"]}")
	p.open("world=huge")
	p.shows("#plot-reading, #history-count", "20000 at tick 5", "20,001 events in ticks 5 to 5")
}
