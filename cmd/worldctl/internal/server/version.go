package server

import (
	"cmp"
	"context"
	"net/http"

	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/upcast"
)

// The parameter version is the one that a game was built for, or 0 if it does not say.

// checkVersion refuses to let a game meet data that is newer than it.
func (c *call) checkVersion(built, found int) error {
	if built == 0 || found <= built {
		return nil
	}
	return refuse(http.StatusConflict, "too_old", "world %q is at version %d, and this build knows only version %d", c.world, found, built)
}

// readableVersion returns the version to upcast to: the game's, or 0 if the stored
// schema does not reach it, in which case each line says what version it is in.
func (c *call) readableVersion(world eventstore.World, built int) (int, error) {
	if err := c.checkVersion(built, world.Version); err != nil || built == 0 {
		return 0, err
	}
	schema, err := upcast.FromDocument(world.Schema)
	if err != nil || max(schema.Version(), world.Version) < built {
		return 0, err
	}
	return built, nil
}

// explainByVersion replaces a read's error by too_old, if an upgrade has overtaken the game.
func (c *call) explainByVersion(ctx context.Context, built int, err error) error {
	if built == 0 || err == nil {
		return err
	}
	world, _ := c.ops.World(ctx, c.world) // if this fails too, err stands
	return cmp.Or(c.checkVersion(built, world.Version), err)
}
