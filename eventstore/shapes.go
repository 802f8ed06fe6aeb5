package eventstore

import (
	"context"

	"github.com/worldstore/worldstore/ecs"
)

func (l privateLog) Shapes(ctx context.Context) (map[int]ecs.Value, error) {
	rows, err := l.store.queries.ListShapes(ctx, l.id.family, l.id.world)
	shapes := map[int]ecs.Value{}
	for _, row := range rows {
		shapes[int(row.Version)] = ecs.Value(row.Shapes)
	}
	return shapes, classify(ctx, err)
}

func (l privateLog) SetShapes(ctx context.Context, version int, shapes ecs.Value) error {
	if err := checkValue(shapes); err != nil {
		return err
	}
	return l.within(ctx, beginWrite(idleLimit(0)), nil, func(v *view) error {
		return v.q.PutShapes(ctx, v.family, v.row.World, int32(version), string(shapes))
	})
}
