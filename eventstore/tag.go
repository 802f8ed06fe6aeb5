package eventstore

import (
	"context"

	"github.com/worldstore/worldstore/ecs"
)

// Tag is a name for a tick: a save slot. Prune never passes one.
type Tag struct {
	Name string
	Tick ecs.Tick
}

// Tags lists the world's tags, in order of tick and then name.
func (l *Log) Tags(ctx context.Context) ([]Tag, error) {
	return fetch(ctx, l, func(v *view) ([]Tag, error) { return v.tags(ctx) })
}

// TagOptions holds the settings of [Log.Tag].
type TagOptions struct {
	// Move takes the name from another commit, where otherwise that is [ErrExists].
	Move bool
}

// Tag names the commit at a position. A name that would read as another
// kind of position, such as "head" or "12", is refused.
func (l *Log) Tag(ctx context.Context, name string, position ecs.Position, options TagOptions) (tag Tag, err error) {
	if err := checkLabel("tag", name); err != nil {
		return tag, err
	}
	if parsed, err := ecs.ParsePosition(name); err != nil || parsed != ecs.AtTag(name) {
		return tag, errorf(ecs.ErrInvalid, "%q cannot be a tag, because it would be read as another position", name)
	}
	err = l.change(ctx, func(v *view) error {
		at, err := v.resolveExact(ctx, position)
		if err != nil {
			return err
		}
		old, err := v.q.GetTag(ctx, v.family, v.row.World, name)
		if err == nil && old != at.Tick && !options.Move {
			return errorf(ErrExists, "tag %q of world %q already names tick %d", name, l.name, old)
		} else if err != nil && !isNoRows(err) {
			return err
		}
		tag = Tag{name, ecs.Tick(at.Tick)}
		return v.q.PutTag(ctx, v.family, v.row.World, name, at.Tick)
	})
	return tag, err
}

// DeleteTag deletes a tag, or fails with [ErrNotFound].
func (l *Log) DeleteTag(ctx context.Context, name string) error {
	return l.change(ctx, func(v *view) error {
		if _, err := v.tag(ctx, name); err != nil {
			return err
		}
		_, err := v.q.DeleteTag(ctx, v.family, v.row.World, name)
		return err
	})
}

func (v *view) tag(ctx context.Context, name string) (int64, error) {
	if checkLabel("tag", name) == nil {
		if tick, err := v.q.GetTag(ctx, v.family, v.row.World, name); !isNoRows(err) {
			return tick, err
		}
	}
	return 0, errorf(ErrNotFound, "world %q has no tag %q", v.world.Name, name)
}

func (v *view) tags(ctx context.Context) ([]Tag, error) {
	rows, err := v.q.ListTags(ctx, v.family, v.row.World)
	tags := make([]Tag, len(rows))
	for i, row := range rows {
		tags[i] = Tag{row.Name, ecs.Tick(row.Tick)}
	}
	return tags, err
}
