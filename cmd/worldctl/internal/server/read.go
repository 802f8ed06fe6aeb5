package server

import (
	"cmp"
	"context"
	"iter"
	"math"
	"strconv"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/ops"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/parquetfile"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/private"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/savefile"
)

// playBytes ends a play that has a limit early, since one delta can be as large as the world.
const playBytes = 4 << 20

// log opens the call's world, once its parameters have all been read.
func (c *call) log(ctx context.Context) (*eventstore.Log, error) {
	if c.err != nil {
		return nil, c.err
	}
	return c.ops.Store.Log(ctx, c.world)
}

// withLog adapts the handler of a route that has a world and no parameters.
func withLog(handle func(context.Context, *call, *eventstore.Log) error) func(context.Context, *call) error {
	return func(ctx context.Context, c *call) error {
		log, err := c.log(ctx)
		if err != nil {
			return err
		}
		return handle(ctx, c, log)
	}
}

// answerLines sends a line for each item, unless finding them fails.
func answerLines[Item, Shape any](c *call, items iter.Seq2[Item, error], shape func(Item) Shape) error {
	out := c.output(typeLines)
	for item, err := range items {
		if err == nil {
			err = report.Write(out, shape(item))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// only leaves out the items that keep refuses.
func only[Item any](items iter.Seq2[Item, error], keep func(Item) bool) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		items(func(item Item, err error) bool { return err == nil && !keep(item) || yield(item, err) })
	}
}

func listWorlds(ctx context.Context, c *call) error {
	worlds := only(report.Each(c.ops.Store.Worlds(ctx)), func(w eventstore.World) bool { return c.grant.covers(w.Name) })
	return answerLines(c, worlds, func(w eventstore.World) report.World { return c.grant.show(report.NewWorld(w)) })
}

func describeWorld(ctx context.Context, c *call, log *eventstore.Log) error {
	info, err := ops.Info(ctx, log)
	info.World = c.grant.show(info.World)
	return c.answer(info, err)
}

func readSize(ctx context.Context, c *call, log *eventstore.Log) error {
	bytes, err := private.LogOf(log).StateSize(ctx)
	return c.answer(map[string]int64{"bytes": bytes}, err)
}

func listTags(ctx context.Context, c *call, log *eventstore.Log) error {
	return answerLines(c, report.Each(log.Tags(ctx)), report.NewTag)
}

func readSchema(ctx context.Context, c *call) error {
	world, err := c.ops.World(ctx, c.world)
	return c.answer(cmp.Or(world.Schema, `{"versions":[]}`), err)
}

func readState(ctx context.Context, c *call) error {
	at := c.position("at", ecs.Head())
	options := projection.Options{Selection: c.selection(), AsWritten: c.flag("as-written")}
	version := c.version("version")
	if c.err != nil {
		return c.err
	}
	// This is read first, so that a state from before an erase never has the generation after it.
	world, err := c.ops.World(ctx, c.world)
	if err != nil {
		return err
	}
	c.w.Header().Set("Worldstore-Generation", strconv.FormatInt(world.Generation, 10))
	pinned, err := c.readableVersion(world, version)
	if err != nil {
		return err
	}
	if !options.AsWritten {
		options.Version = pinned
	}
	frame, err := c.ops.State(ctx, c.world, at, options)
	if err := c.explainByVersion(ctx, version, cmp.Or(err, c.checkVersion(version, frame.Version))); err != nil {
		return err
	}
	_, err = c.output(typeJSON).Write(append(savefile.AppendLine(nil, frame), '\n'))
	return err
}

func readDiff(ctx context.Context, c *call) error {
	options := projection.DiffOptions{Other: c.text("other"), Options: projection.Options{Selection: c.selection()}}
	options.From, options.To = c.span()
	limit := c.limit()
	if err := cmp.Or(c.err, c.grant.reach(options.Other)); err != nil {
		return err
	}
	changes, err := c.ops.Diff(ctx, c.world, options)
	return answerLines(c, report.Each(changes[:min(int64(len(changes)), limit)], err), report.NewChange)
}

func readHistory(ctx context.Context, c *call) error {
	query := eventstore.HistoryQuery{Actors: c.list("by")}
	query.Entities, query.Components = c.list("entity"), c.list("component")
	if c.flag("resources") {
		query.Entities = append(query.Entities, "")
	}
	from, to := c.span()
	limit, asWritten := c.limit(), c.flag("as-written")
	if c.err != nil {
		return c.err
	}
	out := c.output(typeLines)
	for record, err := range c.ops.History(ctx, ops.Range{World: c.world, From: from, To: to}, query, asWritten) {
		if err == nil {
			err = report.Write(out, report.NewEvent(record))
		}
		if limit--; err != nil || limit == 0 {
			return err
		}
	}
	return nil
}

func export(ctx context.Context, c *call) error {
	options := savefile.ExportOptions{Selection: c.selection()}
	options.From, options.To = c.span()
	export, mediaType := savefile.Export, typeLines
	switch format := c.text("format"); format {
	case "", "jsonl":
	case "parquet":
		export, mediaType = parquetfile.Export, parquetfile.MediaType
	default:
		c.failf("format is %q; it can be jsonl or parquet", format)
	}
	if c.err != nil {
		return c.err
	}
	c.ops.NoteThinnedWithin(ctx, ops.Range{World: c.world, From: options.From, To: options.To})
	_, err := export(ctx, c.ops.Store, c.world, c.output(mediaType), options)
	return err
}

func play(ctx context.Context, c *call) error {
	options := projection.PlayOptions{
		Step:    ecs.Tick(c.integer("step", 0, 1, math.MaxInt64)),
		Options: projection.Options{Selection: c.selection(), AsWritten: true},
	}
	options.From, options.To = c.span()
	limit, withFrame := c.limit(), !c.has("frame") || c.flag("frame")
	if c.err != nil {
		return c.err
	}
	// An inexact tick is only warned of, since a page may end at one and the next must go on from it.
	c.ops.NoteThinned(ctx, c.world, options.From, options.To)
	out := c.output(typeLines)
	var text []byte
	var deltas, size int64
	for line, err := range projection.Play(ctx, c.ops.Store, c.world, options) {
		if err != nil {
			return err
		}
		if line.Frame != nil && !withFrame {
			if err := c.checkHeld(ctx, options.From, line.Tick); err != nil {
				return err
			}
			continue
		}
		text = append(savefile.AppendLine(text[:0], line), '\n')
		if _, err := out.Write(text); err != nil {
			return err
		}
		if line.Frame == nil {
			deltas, size = deltas+1, size+int64(len(text))
		}
		if deltas == limit || c.has("limit") && size > playBytes {
			break
		}
	}
	return nil
}
