package viewer_test

import (
	"fmt"
	"strings"
)

func hugeWorld(p *page) {
	events := []string{`{"entity":"ann","component":"Gold","data":1}`, `{"entity":"ann/sword","component":"Gold","data":2}`}
	for i := range 9 {
		events = append(events, fmt.Sprintf(`{"entity":"chunk%d","component":"Terrain","data":"%s"}`, i, strings.Repeat("x", 4<<20)))
	}
	p.call("POST vast/ticks", `{"tick":0,"events":[`+strings.Join(events, ",")+"]}")
	p.open("world=vast")
	p.until(`document.querySelector("#problem-text").textContent.includes("too large to open whole")`, "true")
	p.fill("#prefix", "ann")
	p.shows("#entities .id", "ann", "ann/sword")
	p.until(`location.hash.includes("prefix=ann")`, "true")
	p.open("world=vast&entity=ann/sword")
	p.shows("#entities .id", "ann/sword")
	p.call("DELETE vast?yes&force", "")
}
