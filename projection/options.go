package projection

import (
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/upcast"
)

// Options say which part of a world to read, and in which version. The zero
// value reads everything, in the version of the world's head.
type Options struct {
	// Selection chooses entities, components and resources. It applies after
	// upcasting, so it names things as the wanted version does.
	Selection ecs.Selection

	// Schema upcasts old ticks and says where values hold references. The
	// default is the schema stored with the world, which cannot run Go steps.
	Schema *upcast.Schema

	// Version is the version wanted. The default is the newest of Schema if
	// that is set, else the head's. Reading a tick that is newer than this is
	// an error: nothing is ever downcast.
	Version int

	// AsWritten turns upcasting off: each tick comes in its own version.
	AsWritten bool
}
