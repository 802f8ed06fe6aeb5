package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// BenchmarkTypeScriptClient plays 2,000 entities with 200 changes a tick at 60 Hz, in Node.js.
// The client's time is all that it keeps the game's thread busy, sending included.
func BenchmarkTypeScriptClient(b *testing.B) {
	const client = "../../clients/typescript"
	if _, err := os.Stat(client + "/node_modules"); err != nil {
		b.Skip("this needs Node.js, and npm ci in clients/typescript")
	}
	program := filepath.Join(b.TempDir(), "worldctl.exe")
	runProgram(exec.Command("go", "build", "-o", program, "../../cmd/worldctl"))
	runProgram(exec.Command("npm", "run", "build", "--prefix", client))
	address := startServer(b, exec.CommandContext(b.Context(), program, "serve", "--listen", "127.0.0.1:0", "--json", "--db", database(b)))

	for b.Loop() {
		for _, mode := range []string{"set", "frame"} {
			game := exec.Command("node", client+"/dist/test/bench.js", address, mode, fmt.Sprint(scaled(600, 60)))
			game.Stderr = os.Stderr
			var got struct{ Hertz, ClientMs, StringifyMs float64 }
			check(json.Unmarshal(must(game.Output()), &got))
			atLeast("TypeScript client, by "+mode+": ticks a second ÷ 60", got.Hertz/60, 0.99, "%.3g ms a tick", got.ClientMs)
			if mode == "set" {
				atMost("TypeScript client, by set: the game's thread ÷ `JSON.stringify` of the world", got.ClientMs/got.StringifyMs, 0.2,
					"%.3g ms, %.3g ms", got.ClientMs, got.StringifyMs)
			}
		}
	}
}
