package cli

import (
	"cmp"
	"context"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/upcast"
)

// Config fits the command to a game. The zero Config is the stock worldctl.
type Config struct {
	// Schema is the game's schema. Its Go steps become known to every command,
	// through [upcast.Register], and upgrade uses it when no --schema is given.
	Schema *upcast.Schema
	// Name is what help and messages call the program. The default is "worldctl".
	Name string
	// Version is what --version prints. The default comes from the build.
	Version string
}

// Main runs the command line of this process and exits with its status. The
// first interrupt stops the command cleanly, and a second ends it at once.
func Main(config Config) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	// With SIGPIPE caught, writing to a closed pipe is an error like any other,
	// and the command gets to release its world.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	os.Exit(Run(ctx, config, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// Run runs one command line, given without the program's name, and returns its
// exit status: 0 when done, 1 when it failed and 2 for wrong usage. Results go
// to stdout; notices, progress and errors to stderr. Cancelling ctx is Ctrl-C.
func Run(ctx context.Context, config Config, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	config.Name = cmp.Or(config.Name, "worldctl")
	config.Version = cmp.Or(config.Version, buildVersion())
	upcast.Register(config.Schema.GoSteps()...)

	a := &app{config: config, in: stdin, out: display.NewPrinter(stdout), err: display.NewPrinter(stderr)}
	defer a.close()
	return a.finish(ctx, a.execute(ctx, args))
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
