package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"syscall"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

// The exit statuses.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

// cancellation is how Ctrl-C shows in a message, with what the driver wraps around it.
var cancellation = regexp.MustCompile(`(timeout: )?(context already done: )?context canceled`)

// usageError is a fault in the command line that only the command could see.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// finish reports how a command ended and returns the exit status.
func (a *app) finish(ctx context.Context, err error) int {
	defer func() { _ = a.err.Flush() }() // there is nowhere left to report it
	if failure := a.out.Flush(); failure != nil && (err == nil || errors.Is(err, failure)) {
		if errors.Is(failure, syscall.EPIPE) { // the reader has seen enough
			return exitDone
		}
		err = fmt.Errorf("write the output: %w", failure)
	}
	if err == nil {
		return exitDone
	}
	if _, usage := errors.AsType[usageError](err); usage || !a.started {
		a.complain(err)
		if a.command.Runnable() && !a.command.HasSubCommands() {
			a.notice("Usage: %s", a.command.UseLine())
		}
		a.notice("Run '%s --help' for more.", a.command.CommandPath())
		return exitUsage
	}
	if interrupted(ctx, err) {
		err = errors.New(cancellation.ReplaceAllString(err.Error(), "interrupted"))
	}
	a.complain(err)
	if step := a.nextStep(err); step != "" {
		a.notice("%s", step)
	}
	return exitFailed
}

func (a *app) complain(err error) { a.notice("%s %v", display.Red.Of(a.config.Name+":"), err) }

// nextStep says what to do about an error, unless its message does already.
func (a *app) nextStep(err error) string {
	unless := func(mentioned, step string) string {
		if strings.Contains(err.Error(), mentioned) {
			return ""
		}
		return step
	}
	world := "WORLD"
	if args := a.command.Flags().Args(); len(args) > 0 {
		world = args[0]
	}
	outside, isRange := errors.AsType[*eventstore.RangeError](err)
	switch {
	case errors.Is(err, eventstore.ErrBusy) && a.command.Flags().Lookup("force") != nil:
		return unless("--force", "Stop that writer first, or pass --force to fence it.")
	case errors.Is(err, eventstore.ErrFenced):
		return "Another writer has taken the world over. See where it stands: " + a.suggest("info", world)
	case errors.Is(err, eventstore.ErrNotMigrated):
		return unless("db migrate", "Set the database up with: "+a.suggest("db", "migrate"))
	case errors.Is(err, eventstore.ErrNotFound):
		return a.whereToLook(world)
	case isRange && !outside.Empty && isTime(outside.Position) && a.command.Flags().Changed("from"):
		return unless("--from first", "To start where the history does, write --from first. See its times with: "+a.suggest("info", outside.World))
	case isRange && !outside.Empty && isTime(outside.Position):
		return "See the times of those ticks with: " + a.suggest("info", outside.World)
	case errors.Is(err, eventstore.ErrExists) && a.command.Name() == "tag":
		return unless("--force", "Pass --force to move the tag.")
	case errors.Is(err, eventstore.ErrCorrupt):
		return unless("verify", "Find the damage with: "+a.suggest("verify", world))
	case errors.Is(err, eventstore.ErrUnavailable) && a.givenURL() != "":
		return "Check that the server is up, and the URL in --db or WORLDSTORE_URL."
	case errors.Is(err, eventstore.ErrUnavailable):
		return "Run the command again, which restarts the local database."
	}
	return ""
}

func isTime(p ecs.Position) bool {
	_, ok := p.Time()
	return ok
}

// whereToLook tells a missing world from whatever else a command can name.
func (a *app) whereToLook(world string) string {
	other := a.command.Flags().Lookup("other")
	switch {
	case a.command.Name() == "revoke":
		return "List the tokens with: " + a.suggest("token", "list")
	case a.command.Name() == "retain":
		return "List the policies with: " + a.suggest("retain")
	case a.command.Flags().Changed("return"):
		return "List the transfers with: " + a.suggest("transfers")
	case a.command.Name() == "move" && !a.exists(a.command.Flags().Arg(1)):
		return "List the worlds with: " + a.suggest("worlds")
	case a.command.Name() == "move" && a.exists(world):
		return "List its entities with: " + a.suggest("state", world)
	case !a.exists(world), other != nil && other.Changed && !a.exists(other.Value.String()):
		return "List the worlds with: " + a.suggest("worlds")
	case a.command.Name() == "project":
		return "List its read models with: " + a.suggest("info", world)
	case other != nil && other.Changed:
		return "List a world's tags with: " + a.suggest("tag", "WORLD")
	}
	return "List its tags with: " + a.suggest("tag", world)
}

func (a *app) exists(world string) bool {
	if a.store == nil {
		return false
	}
	_, err := a.store.Log(a.command.Context(), world)
	return err == nil
}

// untilStopped is the outcome of a command that runs until it is interrupted,
// for which that is no failure.
func untilStopped(ctx context.Context, err error) error {
	if interrupted(ctx, err) {
		return nil
	}
	return err
}

func interrupted(ctx context.Context, err error) bool {
	return ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx)))
}
