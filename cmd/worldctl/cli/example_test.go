package cli_test

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/worldstore/worldstore/cmd/worldctl/cli"
)

// A game's own build has its own name, in help and in errors too.
func ExampleRun() {
	config := cli.Config{Name: "gamectl", Version: "1.4.0"}
	for _, line := range []string{"--version", "restore arena --too 1200"} {
		status := cli.Run(context.Background(), config, strings.Fields(line), os.Stdin, os.Stdout, os.Stdout)
		fmt.Println("exit status", status)
	}
	// Output:
	// gamectl version 1.4.0
	// exit status 0
	// gamectl: unknown flag: --too; did you mean --to?
	// Usage: gamectl restore WORLD --to POS [flags]
	// Run 'gamectl restore --help' for more.
	// exit status 2
}
