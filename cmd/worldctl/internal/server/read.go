package server

import (
	"context"
	"math"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/savefile"
)

// playBytes ends a play that has a limit early, since one delta can be as large as the world.
const playBytes = 4 << 20

func (s *Server) world(ctx context.Context, name string) (eventstore.World, error) {
	log, err := s.store.Log(ctx, name)
	if err != nil {
		return eventstore.World{}, err
	}
	return log.World(ctx)
}

// log opens the call's world, once its parameters have all been read.
func (s *Server) log(ctx context.Context, c *call) (*eventstore.Log, error) {
	if c.err != nil {
		return nil, c.err
	}
	return s.store.Log(ctx, c.world)
}

// answerLines sends a line for each item.
func answerLines[Item, Shape any](c *call, items []Item, shape func(Item) Shape) error {
	out := c.output(typeLines)
	for _, item := range items {
		if err := report.Write(out, shape(item)); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) listWorlds(ctx context.Context, c *call) error {
	worlds, err := s.store.Worlds(ctx)
	if err != nil {
		return err
	}
	return answerLines(c, worlds, report.NewWorld)
}

func (s *Server) describeWorld(ctx context.Context, c *call) error {
	log, err := s.log(ctx, c)
	if err != nil {
		return err
	}
	info, err := log.Info(ctx)
	if err != nil {
		return err
	}
	return c.answer(report.NewInfo(info))
}

func (s *Server) listTags(ctx context.Context, c *call) error {
	log, err := s.log(ctx, c)
	if err != nil {
		return err
	}
	tags, err := log.Tags(ctx)
	if err != nil {
		return err
	}
	return answerLines(c, tags, report.NewTag)
}

func (s *Server) readSchema(ctx context.Context, c *call) error {
	world, err := s.world(ctx, c.world)
	if err != nil {
		return err
	}
	if world.Schema == "" {
		world.Schema = `{"versions":[]}`
	}
	return c.answer(world.Schema)
}

func (s *Server) readState(ctx context.Context, c *call) error {
	at := c.position("at", ecs.Head())
	options := projection.Options{Selection: c.selection(), AsWritten: c.flag("as-written")}
	if c.err != nil {
		return c.err
	}
	state, err := projection.Load(ctx, s.store, c.world, at, options)
	if err != nil {
		return err
	}
	frame := ecs.Line{Commit: ecs.Commit{Tick: state.Tick, Version: state.Version}, Frame: state}
	_, err = c.output(typeJSON).Write(append(savefile.AppendLine(nil, frame), '\n'))
	return err
}

func (s *Server) readDiff(ctx context.Context, c *call) error {
	options := projection.DiffOptions{Other: c.text("other"), Options: projection.Options{Selection: c.selection()}}
	options.From, options.To = c.span()
	limit := c.limit()
	if c.err != nil {
		return c.err
	}
	changes, err := projection.Diff(ctx, s.store, c.world, options)
	if err != nil {
		return err
	}
	return answerLines(c, changes[:min(int64(len(changes)), limit)], report.NewChange)
}

func (s *Server) readHistory(ctx context.Context, c *call) error {
	query := eventstore.HistoryQuery{Actor: c.text("by")}
	query.Entities, query.Components = c.list("entity"), c.list("component")
	if c.flag("resources") {
		query.Entities = append(query.Entities, "")
	}
	from, to := c.span()
	limit := c.limit()
	log, err := s.log(ctx, c)
	if err != nil {
		return err
	}
	first, last, err := resolveRange(ctx, log, from, to)
	if err != nil {
		return err
	}
	out := c.output(typeLines)
	for record, err := range log.History(ctx, first, last, query) {
		if err == nil {
			err = report.Write(out, report.NewEvent(record))
		}
		if limit--; err != nil || limit == 0 {
			return err
		}
	}
	return nil
}

func resolveRange(ctx context.Context, log *eventstore.Log, from, to ecs.Position) (first, last ecs.Tick, err error) {
	start, err := log.Resolve(ctx, from)
	if err != nil {
		return 0, 0, err
	}
	end, err := log.Resolve(ctx, to)
	if err == nil && end.Tick < start.Tick {
		err = invalid("from is tick %d, which is after to, tick %d", start.Tick, end.Tick)
	}
	return start.Tick, end.Tick, err
}

func (s *Server) export(ctx context.Context, c *call) error {
	options := savefile.ExportOptions{Selection: c.selection()}
	options.From, options.To = c.span()
	if c.err != nil {
		return c.err
	}
	_, err := savefile.Export(ctx, s.store, c.world, c.output(typeLines), options)
	return err
}

func (s *Server) play(ctx context.Context, c *call) error {
	options := projection.PlayOptions{
		Step:    ecs.Tick(c.integer("step", 0, 1, math.MaxInt64)),
		Options: projection.Options{Selection: c.selection(), AsWritten: true},
	}
	options.From, options.To = c.span()
	limit, withFrame := c.limit(), !c.has("frame") || c.flag("frame")
	if c.err != nil {
		return c.err
	}
	out := c.output(typeLines)
	var text []byte
	var deltas, size int64
	for line, err := range projection.Play(ctx, s.store, c.world, options) {
		if err != nil {
			return err
		}
		if line.Frame != nil && !withFrame {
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
