package ops

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/upcast"
)

// Patience is the longest that a write waits out a database outage.
const Patience = 15 * time.Second

// Writers lends out recorders. A command opens one for each write, and the server
// keeps them between requests.
type Writers interface {
	// Use runs write with the world's recorder. write may run twice, if the first try stored nothing.
	Use(ctx context.Context, world string, how Opening, write func(*recorder.Recorder) error) error
	// Without runs work while no recorder of these holds the world.
	Without(ctx context.Context, world string, work func() error) error
}

// Opening is how a write wants its world opened.
type Opening struct {
	Create, Force, Packed bool
	// Partial asks to hold only what is written to, and Frames the whole world. With neither, either will do.
	Partial, Frames bool
	// Schema, if set, takes the place of the stored one.
	Schema     *upcast.Schema
	Correction bool
}

// Config is how every command and route configures its recorder.
func (how Opening) Config(logger *slog.Logger) recorder.Config {
	return recorder.Config{
		Schema: how.Schema, UseStoredSchema: true, CorrectSchema: how.Correction,
		MustExist: !how.Create, Takeover: how.Force, Packed: how.Packed, Partial: how.Partial,
		BufferBytes: 16 << 20, Patience: Patience, Logger: logger,
	}
}

// FreshWriters opens a recorder for each write, and closes it afterwards.
type FreshWriters struct {
	Store  *eventstore.Store
	Logger *slog.Logger
}

// Use closes the recorder even after Ctrl-C, so that the next command need not wait out its lease.
func (w FreshWriters) Use(ctx context.Context, world string, how Opening, write func(*recorder.Recorder) error) error {
	rec, err := recorder.Open(ctx, w.Store, world, how.Config(w.Logger))
	if err != nil {
		return err
	}
	err = write(rec)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), Patience)
	defer cancel()
	return cmp.Or(err, rec.Close(ctx))
}

// Without has no recorder to put aside.
func (FreshWriters) Without(_ context.Context, _ string, work func() error) error { return work() }
