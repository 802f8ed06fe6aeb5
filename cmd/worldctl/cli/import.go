package cli

import (
	"time"

	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/upcast"
)

// outagePatience is how long a command that writes waits for a lost database.
const outagePatience = 15 * time.Second

// recorderConfig is how every command writes: in the world's own schema, unless
// it is given one.
func (a *app) recorderConfig(schema *upcast.Schema, force bool) recorder.Config {
	return recorder.Config{
		Schema: schema, UseStoredSchema: true, Takeover: force,
		BufferBytes: 16 << 20, Patience: outagePatience, Logger: a.logger(),
	}
}
