package main

import (
	"fmt"
	"log"
	"slices"
	"sync"

	"github.com/google/renameio/v2/maybe"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/savefile"
)

// killcamTicks is how far back a killcam starts, and so how many ticks the recorder keeps in memory.
const killcamTicks = 3 * tickRate

// killcam saves the seconds that led up to a kill, as a recording that worldctl can import.
type killcam struct {
	rec     *recorder.Recorder
	file    string
	ready   int64      // the tick from which another may be cut
	cutting sync.Mutex // held while one is
}

// watch starts a cut if a ship went down in the latest tick. It never holds the game up.
func (k *killcam) watch(g *game) {
	i := slices.IndexFunc(g.losses, func(l loss) bool { return l.kind == ship })
	if i < 0 || g.tick < k.ready || !k.cutting.TryLock() {
		return
	}
	k.ready = g.tick + killcamTicks
	kill, by := ecs.Tick(g.tick), g.losses[i].by
	go func() {
		defer k.cutting.Unlock()
		if err := k.cut(kill - killcamTicks); err != nil {
			log.Print("no killcam: ", err)
			return
		}
		fmt.Printf("tick %d: %s scores; the killcam is in %s\n", kill, by, k.file)
	}()
}

// cut takes its ticks from memory, so the newest need not be durable yet.
func (k *killcam) cut(from ecs.Tick) error {
	lines, err := k.rec.Clip(from)
	if err != nil {
		return err
	}
	var recording []byte
	for _, line := range lines {
		recording = append(savefile.AppendLine(recording, line), '\n')
	}
	return maybe.WriteFile(k.file, recording, 0o644) // a crash leaves the previous one whole
}

// wait lets the last cut finish. No other starts after it.
func (k *killcam) wait() { k.cutting.Lock() }
