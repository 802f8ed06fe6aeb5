package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/ops"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/localdb"
)

// app is what the commands of one run share.
type app struct {
	config   Config
	in       io.Reader
	out, err *display.Printer

	db   string // --db
	json bool   // --json

	args       []string          // the command line
	completing bool              // the shell is asking for completions
	command    *cobra.Command    // the one that the arguments named
	started    bool              // its arguments were accepted, and it has begun
	store      *eventstore.Store // nil until open
	ops        *ops.Session      // likewise
	closers    []func()
	lastLogged atomic.Value // the library's latest warning, as a string
}

// givenURL is the database that the user named, or "" for the local one.
func (a *app) givenURL() string { return cmp.Or(a.db, os.Getenv("WORLDSTORE_URL")) }

func (a *app) local() localdb.Config {
	return localdb.Config{Notify: func(message string) { a.notice("%s", message) }}
}

// url finds the database, starting the local one if none is named.
func (a *app) url(ctx context.Context) (string, error) { return localdb.Resolve(ctx, a.db, a.local()) }

// open sets a.store and a.ops, unless it has already. The store is closed when the run ends.
func (a *app) open(ctx context.Context) error {
	if a.store != nil {
		return nil
	}
	url, err := a.url(ctx)
	if err != nil {
		return err
	}
	owner, err := eventstore.Open(ctx, url) // for its pool's defaults
	if err != nil {
		return err
	}
	a.closers = append(a.closers, owner.Close)
	if a.store, err = eventstore.New(ctx, owner.Pool(), eventstore.Config{Logger: a.logger()}); err != nil {
		return err
	}
	a.closers = append(a.closers, a.store.Close)
	writers := ops.FreshWriters{Store: a.store, Logger: a.recorderLogger()}
	a.ops = &ops.Session{Store: a.store, Writers: writers, Schema: a.config.Schema, Dashes: "--", Warn: a.warn, CheckReads: true}
	return nil
}

func (a *app) close() {
	for _, release := range slices.Backward(a.closers) {
		release()
	}
}

// withStore adapts a command that needs the store to cobra.
func (a *app) withStore(run func(context.Context, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := a.open(cmd.Context()); err != nil {
			return err
		}
		return run(cmd.Context(), args)
	}
}

// withLog adapts a command whose first argument is an existing world.
func (a *app) withLog(run func(context.Context, *eventstore.Log, []string) error) func(*cobra.Command, []string) error {
	return a.withStore(func(ctx context.Context, args []string) error {
		log, err := a.store.Log(ctx, args[0])
		if err != nil {
			return err
		}
		return run(ctx, log, args)
	})
}

// emit prints one line of --json output.
func (a *app) emit(shape any) error { return report.Write(display.JSONWriter(a.out), shape) }

// result prints what a command did: the shape with --json, else the sentence.
func (a *app) result(shape any, format string, args ...any) error {
	if a.json {
		return a.emit(shape)
	}
	a.out.Linef(format, args...)
	return nil
}

// conclude is result for work that may have failed, in which case it only returns err.
func (a *app) conclude(err error, shape any, format string, args ...any) error {
	if err != nil {
		return err
	}
	return a.result(shape, format, args...)
}

// notice prints a line on standard error, after the results so far.
func (a *app) notice(format string, args ...any) {
	_ = a.out.Flush() // finish reports the error
	a.err.Linef(format, args...)
	_ = a.err.Flush() // there is nowhere left to report it
}

func (a *app) warn(message string) { a.notice("%s %s", display.Yellow.Of("warning:"), message) }

// suggest spells a command line for the user to copy.
func (a *app) suggest(args ...string) string {
	words := []string{a.config.Name}
	for _, arg := range args {
		words = append(words, display.Word(arg))
	}
	return strings.Join(words, " ")
}

// logger turns the library's warnings, such as of a damaged snapshot, into ours.
func (a *app) logger() *slog.Logger { return slog.New(warnings{app: a}) }

// recorderLogger leaves out errors, which a recorder also returns.
func (a *app) recorderLogger() *slog.Logger { return slog.New(warnings{app: a, noErrors: true}) }

type warnings struct {
	app      *app
	attrs    string
	noErrors bool // for work that also returns them
}

func (w warnings) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && (level < slog.LevelError || !w.noErrors)
}

func (w warnings) WithGroup(string) slog.Handler { return w }

func (w warnings) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, attr := range attrs {
		w.attrs += " " + attr.String()
	}
	return w
}

func (w warnings) Handle(_ context.Context, record slog.Record) error {
	for attr := range record.Attrs {
		w.attrs += " " + attr.String()
	}
	if w.attrs != "" {
		record.Message += fmt.Sprintf(" (%s)", w.attrs[1:])
	}
	// A command may resolve one position several times.
	if w.app.lastLogged.Swap(record.Message) != record.Message || record.Level >= slog.LevelError {
		w.app.warn(record.Message)
	}
	return nil
}
