package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/ops"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/savefile"
	"github.com/worldstore/worldstore/upcast"
)

// bodyName stands for a file's name in errors.
const bodyName = "body"

func (s *Server) readOptions(c *call) savefile.ReadOptions {
	return savefile.ReadOptions{Name: bodyName, OnlyJSON: true, DataVersion: c.version("data-version"), MaxBytes: s.config.MaxBody, Notice: c.warn}
}

// file is the body, or the parameter that holds it when the body is an object of parameters.
func (c *call) file(parameter string) []byte {
	if c.has(parameter) {
		return []byte(c.text(parameter))
	}
	return c.body
}

func (s *Server) appendTicks(ctx context.Context, c *call) error {
	options := savefile.ImportOptions{ReadOptions: s.readOptions(c)}
	if c.has("after") {
		options.After = new(ecs.Tick(c.integer("after", 0, -1, math.MaxInt64)))
	}
	version, generation := c.version("version"), c.integer("generation", -1, 0, math.MaxInt64)
	options.DataVersion = cmp.Or(options.DataVersion, version)
	how := ops.Opening{Create: true, Force: c.flag("force"), Packed: c.flag("packed"), Partial: c.flag("partial"), Frames: !c.flag("partial")}
	if c.err != nil {
		return c.err
	}
	if how.Force && version != 0 { // a build that is too old must not fence the one that replaced it
		world, err := c.ops.World(ctx, c.world)
		if err := cmp.Or(err, c.checkVersion(version, world.Version)); err != nil && !errors.Is(err, eventstore.ErrNotFound) {
			return err
		}
	}
	var result savefile.ImportResult
	err := s.writers.Use(ctx, c.world, how, func(rec *recorder.Recorder) (err error) {
		if err := c.checkVersion(version, rec.Version()); err != nil {
			return err
		}
		if err := c.checkGeneration(ctx, rec.Log(), generation, options.After); err != nil {
			return err
		}
		result, err = savefile.ImportTo(ctx, rec, bytes.NewReader(c.body), options)
		if options.After != nil && errors.Is(err, eventstore.ErrConflict) {
			conflict := explain(err)
			if result.Seen < result.Head {
				conflict.Since = c.linesSince(ctx, rec.Log(), result.Seen, result.Head)
			}
			return conflict
		}
		return err
	})
	return c.answer(report.NewImport(result), err)
}

// checkGeneration refuses the ticks of a game that loaded its state before an erase, and so may hold what
// that took. The caller holds the world, so an erase of the head that comes later fences these ticks.
func (c *call) checkGeneration(ctx context.Context, log *eventstore.Log, loaded int64, after *ecs.Tick) error {
	if loaded < 0 {
		return nil
	}
	world, err := log.World(ctx)
	if err != nil || world.Empty || world.Generation == loaded {
		return err
	}
	erased := &refusal{status: http.StatusConflict, Code: "erased", Message: fmt.Sprintf("data may have been erased from world %q since this game loaded it; load the state again", c.world)}
	if after != nil {
		erased.Since = c.linesSince(ctx, log, *after, world.Head)
	}
	return erased
}

// linesSince returns the commits after seen as deltas. It returns nil if the caller may not read them, if
// they are too long, or if they do not lead from that tick to the head, and the game must load the state.
func (c *call) linesSince(ctx context.Context, log *eventstore.Log, seen, head ecs.Tick) []json.RawMessage {
	last, err := log.Resolve(ctx, ecs.AtTick(max(seen, 0)))
	if err != nil || last.Tick != seen || c.grant.need(reading) != nil {
		return nil
	}
	lines := []json.RawMessage{}
	if seen >= head {
		return lines
	}
	version, size := last.Version, 0
	for commit, err := range log.Commits(ctx, seen+1, head) {
		text := savefile.AppendLine(nil, ecs.Line{Commit: commit, Upgraded: commit.Version > version})
		if size += len(text); err != nil || size > playBytes || commit.Kind == ecs.KindBase || commit.Kind.Thinned() {
			return nil
		}
		lines, version = append(lines, text), commit.Version
	}
	return lines
}

func restore(ctx context.Context, c *call) error {
	c.require("to")
	options := recorder.RestoreOptions{To: c.position("to", ecs.Head()), Actors: c.list("by"), Selection: c.selection()}
	options.Until, options.WholeTicks = c.position("until", ecs.Position{}), c.flag("whole-ticks")
	edit := c.edit()
	if c.err != nil {
		return c.err
	}
	result, err := c.ops.Restore(ctx, c.world, edit, options)
	return c.answer(report.NewRestore(c.world, result, edit.DryRun), err)
}

func (s *Server) merge(ctx context.Context, c *call) error {
	options, edit := recorder.MergeOptions{NewIDs: c.flag("new-ids"), Resources: c.list("resource"), Whole: c.flag("whole")}, c.edit()
	save, _, err := savefile.ReadSave(ctx, bytes.NewReader(c.file("file")), s.readOptions(c))
	if err := cmp.Or(c.err, err); err != nil {
		return err
	}
	result, err := c.ops.Merge(ctx, c.world, edit, save, options)
	return c.answer(report.NewMerge(c.world, result, edit.DryRun), err)
}

func upgrade(ctx context.Context, c *call) (err error) {
	edit, correction := c.edit(), c.flag("correction")
	var schema *upcast.Schema
	if text := c.file("schema"); len(bytes.TrimSpace(text)) > 0 {
		schema, err = upcast.Parse(bodyName, text)
	}
	if err := cmp.Or(c.err, err); err != nil {
		return err
	}
	result, err := c.ops.Upgrade(ctx, c.world, edit, schema, correction)
	return c.answer(report.NewUpgrade(c.world, result, edit.DryRun), err)
}

func storeSchema(ctx context.Context, c *call) error {
	how, correction := ops.Opening{Create: true, Force: c.flag("force")}, c.flag("correction")
	if len(bytes.TrimSpace(c.body)) == 0 {
		return invalid("the body must be a schema, in YAML or JSON")
	}
	schema, err := upcast.Parse(bodyName, c.body)
	if err := cmp.Or(c.err, err); err != nil {
		return err
	}
	err = c.ops.Writers.Use(ctx, c.world, how, func(rec *recorder.Recorder) error {
		if err := rec.SetSchema(ctx, schema, correction); err != nil || rec.Stats().Head >= 0 {
			return err
		}
		// In an empty world the recorder keeps it for a first commit, which this request does not make.
		if info, err := rec.Log().Info(ctx); err != nil {
			return err
		} else if !info.Empty {
			return fmt.Errorf("%w: another writer took over world %q", eventstore.ErrFenced, c.world)
		}
		return rec.Log().SetSchema(ctx, schema.Document())
	})
	if err != nil {
		return err
	}
	return readSchema(ctx, c)
}

func fork(ctx context.Context, c *call) error {
	// The command's argument is NEW, and a world's own key is name.
	name, at := cmp.Or(c.text("name"), c.text("new")), c.position("at", ecs.Head())
	if c.has("name") == c.has("new") {
		c.failf("give the new world's name once, as the parameter name")
	}
	log, err := c.log(ctx)
	if err := cmp.Or(err, c.grant.reachNew(name)); err != nil {
		return err
	}
	fork, err := log.Fork(ctx, name, at)
	return c.answer(report.NewWorld(fork), err)
}

func rewind(ctx context.Context, c *call) error {
	to, options := c.position("to", ecs.Head()), eventstore.RewindOptions{KeepAs: c.text("keep-as"), Takeover: c.flag("force")}
	options.AcrossTransfers = c.flag("across-transfers")
	c.require("to", "keep-as")
	log, err := c.log(ctx)
	if err := cmp.Or(err, c.grant.reachNew(options.KeepAs)); err != nil {
		return err
	}
	var fork eventstore.World
	err = c.ops.Writers.Without(ctx, c.world, func() (err error) {
		fork, err = log.Rewind(ctx, to, options)
		return err
	})
	return c.answer(report.NewWorld(fork), err)
}

func tag(ctx context.Context, c *call) error {
	at, force := c.position("at", ecs.Head()), c.flag("force")
	log, err := c.log(ctx)
	if err != nil {
		return err
	}
	tag, err := log.Tag(ctx, c.request.PathValue("name"), at, eventstore.TagOptions{Move: force})
	return c.answer(report.NewTag(tag), err)
}

func untag(ctx context.Context, c *call, log *eventstore.Log) error {
	name := c.request.PathValue("name")
	return c.answer(report.Untag{Name: name, Deleted: true}, log.DeleteTag(ctx, name))
}
