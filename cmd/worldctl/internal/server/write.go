package server

import (
	"bytes"
	"cmp"
	"context"
	"math"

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
	return savefile.ReadOptions{Name: bodyName, OnlyJSON: true, DataVersion: c.dataVersion(), MaxBytes: s.config.MaxBody}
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
	how := opening{create: true, force: c.flag("force"), packed: c.flag("packed")}
	if c.err != nil {
		return c.err
	}
	var result savefile.ImportResult
	err := s.writers.use(ctx, c.world, how, func(rec *recorder.Recorder) (err error) {
		result, err = savefile.ImportTo(ctx, rec, bytes.NewReader(c.body), options)
		return err
	})
	if err != nil {
		return err
	}
	return c.answer(report.NewImport(result))
}

// editor is a recorder, or its dry run.
type editor interface {
	Restore(context.Context, recorder.RestoreOptions) (recorder.RestoreResult, error)
	Merge(context.Context, *ecs.State, recorder.MergeOptions) (recorder.MergeResult, error)
	Upgrade(context.Context) (recorder.UpgradeResult, error)
}

// edit answers a request that writes one tick of its own, through the recorder
// that takes the world's other ticks, or that only asks what it would write.
func edit[Result, Shape any](ctx context.Context, s *Server, c *call, how opening,
	change func(editor) (Result, error), shape func(string, Result, bool) Shape,
) error {
	dryRun := c.flag("dry-run")
	if how.force = c.flag("force"); c.err != nil {
		return c.err
	}
	var result Result
	var err error
	if dryRun {
		var dry *recorder.DryRun
		if dry, err = recorder.OpenDryRun(ctx, s.store, c.world, how.config()); err == nil {
			result, err = change(dry)
		}
	} else {
		err = s.writers.use(ctx, c.world, how, func(rec *recorder.Recorder) (err error) {
			result, err = change(rec)
			return err
		})
	}
	if err != nil {
		return err
	}
	return c.answer(shape(c.world, result, dryRun))
}

func (s *Server) restore(ctx context.Context, c *call) error {
	c.require("to")
	options := recorder.RestoreOptions{To: c.position("to", ecs.Head()), By: c.text("by"), Selection: c.selection()}
	restore := func(e editor) (recorder.RestoreResult, error) { return e.Restore(ctx, options) }
	return edit(ctx, s, c, opening{}, restore, report.NewRestore)
}

func (s *Server) merge(ctx context.Context, c *call) error {
	options := recorder.MergeOptions{NewIDs: c.flag("new-ids"), Resources: c.list("resource")}
	save, _, err := savefile.ReadSave(ctx, bytes.NewReader(c.file("file")), s.readOptions(c))
	if err := cmp.Or(c.err, err); err != nil {
		return err
	}
	merge := func(e editor) (recorder.MergeResult, error) { return e.Merge(ctx, save, options) }
	return edit(ctx, s, c, opening{}, merge, report.NewMerge)
}

func (s *Server) upgrade(ctx context.Context, c *call) (err error) {
	how := opening{schema: s.config.Schema, correction: c.flag("correction")}
	if text := c.file("schema"); len(bytes.TrimSpace(text)) > 0 {
		if how.schema, err = upcast.Parse(bodyName, text); err != nil {
			return err
		}
	}
	upgrade := func(e editor) (recorder.UpgradeResult, error) { return e.Upgrade(ctx) }
	return edit(ctx, s, c, how, upgrade, report.NewUpgrade)
}

func (s *Server) storeSchema(ctx context.Context, c *call) error {
	how, correction := opening{create: true, force: c.flag("force")}, c.flag("correction")
	if len(bytes.TrimSpace(c.body)) == 0 {
		return invalid("the body must be a schema, in YAML or JSON")
	}
	schema, err := upcast.Parse(bodyName, c.body)
	if err := cmp.Or(c.err, err); err != nil {
		return err
	}
	err = s.writers.use(ctx, c.world, how, func(rec *recorder.Recorder) error {
		if err := rec.SetSchema(ctx, schema, correction); err != nil || rec.Stats().Head >= 0 {
			return err
		}
		// In an empty world the recorder keeps it for a first commit, which this request does not make.
		return rec.Log().SetSchema(ctx, schema.Document())
	})
	if err != nil {
		return err
	}
	return s.readSchema(ctx, c)
}

func (s *Server) fork(ctx context.Context, c *call) error {
	// The command's argument is NEW, and a world's own key is name.
	name, at := cmp.Or(c.text("name"), c.text("new")), c.position("at", ecs.Head())
	if c.has("name") == c.has("new") {
		c.failf("give the new world's name once, as the parameter name")
	}
	log, err := s.log(ctx, c)
	if err != nil {
		return err
	}
	fork, err := log.Fork(ctx, name, at)
	if err != nil {
		return err
	}
	return c.answer(report.NewWorld(fork))
}

func (s *Server) tag(ctx context.Context, c *call) error {
	at, force := c.position("at", ecs.Head()), c.flag("force")
	log, err := s.log(ctx, c)
	if err != nil {
		return err
	}
	tag, err := log.Tag(ctx, c.request.PathValue("name"), at, eventstore.TagOptions{Move: force})
	if err != nil {
		return err
	}
	return c.answer(report.NewTag(tag))
}

func (s *Server) untag(ctx context.Context, c *call) error {
	log, err := s.log(ctx, c)
	if err != nil {
		return err
	}
	name := c.request.PathValue("name")
	if err := log.DeleteTag(ctx, name); err != nil {
		return err
	}
	return c.answer(report.Untag{Name: name, Deleted: true})
}
