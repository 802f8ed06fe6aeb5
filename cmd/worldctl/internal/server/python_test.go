package server

import (
	"os"
	"os/exec"
	"testing"
)

// program finds the first of these on the PATH. With none, the test is skipped, except in CI.
func program(t *testing.T, names ...string) string {
	t.Helper()
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv("CI") == "true" {
		t.Fatalf("CI must install %s", names[len(names)-1])
	}
	t.Skipf("this test needs %s, and none of %q was found", names[len(names)-1], names)
	return ""
}

func TestPythonExample(t *testing.T) {
	t.Parallel()
	python := program(t, "python3")
	s := start(t, Config{Token: "secret"})
	for _, want := range []string{`saved up to tick 19: miner-1 has 20 gold
saved up to tick 39: miner-1 has 40 gold
restored the checkpoint as tick 40
the world has changed under the game, which reloads
saved up to tick 60: miner-1 has 40 gold
since the checkpoint, Gold went from 20 to 40
a spectator sees {'miner-2': {'Gold': 39}}, then 40
`, `saved up to tick 80: miner-1 has 60 gold
saved up to tick 100: miner-1 has 80 gold
restored the checkpoint as tick 101
the world has changed under the game, which reloads
saved up to tick 121: miner-1 has 80 gold
since the checkpoint, Gold went from 60 to 80
a spectator sees {'miner-2': {'Gold': 79}}, then 80
`} {
		// -S leaves out everything but the standard library.
		game := exec.CommandContext(t.Context(), python, "-S", "-B", "../../../../examples/python/game.py", s.url)
		game.Env = append(os.Environ(), "WORLDSTORE_TOKEN=secret", "no_proxy=127.0.0.1")
		if got, err := game.CombinedOutput(); err != nil || string(got) != want {
			t.Fatalf("%v\n got %s\nwant %s", err, got, want)
		}
	}
}
