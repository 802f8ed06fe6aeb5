package eventstore

import (
	"context"

	"github.com/worldstore/worldstore/ecs"
)

// Shapes returns what [Log.SetShapes] has stored, by version.
func (l *Log) Shapes(ctx context.Context) (map[int]ecs.Value, error) {
	rows, err := l.store.queries.ListShapes(ctx, l.id.family, l.id.world)
	shapes := map[int]ecs.Value{}
	for _, row := range rows {
		shapes[int(row.Version)] = ecs.Value(row.Shapes)
	}
	return shapes, classify(ctx, err)
}

// SetShapes stores package recorder's description of a game's types in one version, which
// means nothing to the store. A fork inherits those up to its own version.
func (l *Log) SetShapes(ctx context.Context, version int, shapes ecs.Value) error {
	if err := checkValue(shapes); err != nil {
		return err
	}
	return l.within(ctx, beginWrite(idleLimit(0)), nil, func(v *view) error {
		return v.q.PutShapes(ctx, v.family, v.row.World, int32(version), string(shapes))
	})
}
