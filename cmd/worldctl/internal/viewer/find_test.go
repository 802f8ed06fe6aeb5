package viewer_test

func find(p *page) {
	p.scores("sought", 100, 0, 10)
	p.call("POST sought/ticks", `{"tick":20,"events":[{"entity":"bob","component":"Score","data":0,"actor":"<b>mal"},{"component":"Day","data":2}]}`)
	p.scores("sought", 100, 30)
	p.open("world=sought")
	p.isAt(30)
	p.press("w[.entities[].Score] | add != 0\r")
	p.isAt(20)
	p.shows("#find-summary, #found .id, #found .actor", "Tick 20, with 2 events", "bob", "<b>mal", "resource")
	p.fill("#find-only", "Score")
	p.shows("#found .id", "bob")
	p.click("#find-bisect")
	p.fill("#find-from", "10")
	p.shows("#find-summary, #found .id", "No match: it is false at the head.")
	p.fill("#find-when", `error("no")`)
	p.shows("#find-summary", "when, at tick 30: jq: error: no")
}
