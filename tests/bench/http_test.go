package bench

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/savefile"
)

// ticksAPost is a second's worth at 60 Hz.
const ticksAPost = 60

// BenchmarkPost sends the standard world to worldctl serve, one batch after another
// as a game would, and gives the same lines to worldctl import.
func BenchmarkPost(b *testing.B) {
	dir := b.TempDir()
	program, file := filepath.Join(dir, "worldctl.exe"), filepath.Join(dir, "world.jsonl")
	runProgram(exec.Command("go", "build", "-o", program, "../../cmd/worldctl"))
	url := database(b)
	worldctl := func(args ...string) *exec.Cmd {
		return exec.CommandContext(b.Context(), program, append(args, "--json", "--db", url)...)
	}

	load, events := newWorkload(standardEntities, standardChanges), 0
	batches := make([][]byte, scaled(20, 2))
	for i := range batches {
		for range ticksAPost {
			commit := load.next()
			events += len(commit.Events)
			batches[i] = append(savefile.AppendLine(batches[i], ecs.Line{Commit: commit}), '\n')
		}
	}
	check(os.WriteFile(file, slices.Concat(batches...), 0o600))
	address := startServer(b, worldctl("serve", "--listen", "127.0.0.1:0"))

	worlds := 0
	newWorld := func() string { worlds++; return fmt.Sprint("world-", worlds) }
	for b.Loop() {
		times := medians(3,
			func() { runProgram(worldctl("import", newWorld(), file)) },
			func() {
				world := newWorld()
				for i, batch := range batches {
					post(fmt.Sprintf("%s/v1/worlds/%s/ticks?after=%d", address, world, i*ticksAPost-1), "", batch)
				}
			})
		atLeast(fmt.Sprintf("POST of %d ticks at a time ÷ `import`", ticksAPost), ratio(times[0], times[1]), 0.7,
			"%s, %s", rate(events, times[1]), rate(events, times[0]))
	}
}

func runProgram(cmd *exec.Cmd) {
	if output, err := cmd.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%s: %v\n%s", cmd, err, output))
	}
}

// startServer returns the address that serve prints. The command's context ends it.
func startServer(b *testing.B, serve *exec.Cmd) string {
	serve.Env = append(os.Environ(), "WORLDSTORE_TOKEN=", "WORLDSTORE_READ_TOKEN=")
	serve.Stderr = os.Stderr
	output := must(serve.StdoutPipe())
	check(serve.Start())
	b.Cleanup(func() { _ = serve.Wait() }) // it was killed
	var listening struct{ URL string }
	check(json.Unmarshal(must(bufio.NewReader(output).ReadBytes('\n')), &listening))
	return listening.URL
}

func post(url, token string, body []byte) {
	request := must(http.NewRequest(http.MethodPost, url, bytes.NewReader(body)))
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response := must(http.DefaultClient.Do(request))
	defer response.Body.Close()
	if answer := must(io.ReadAll(response.Body)); response.StatusCode != http.StatusOK {
		panic(fmt.Sprintf("POST %s: %s", url, answer))
	}
}
