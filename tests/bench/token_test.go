package bench

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/savefile"
)

// BenchmarkToken posts one small tick at a time, where a check weighs most. Both
// servers are on one database, and the requests take turns.
func BenchmarkToken(b *testing.B) {
	program, url := filepath.Join(b.TempDir(), "worldctl.exe"), database(b)
	runProgram(exec.Command("go", "build", "-o", program, "../../cmd/worldctl"))
	secret := must(connect(b, url).CreateToken(b.Context(), "game", []string{"shard-*"}, []string{"write"}))
	poster := func(world, secret string, flags ...string) func() {
		address := startServer(b, exec.CommandContext(b.Context(), program, append([]string{"serve", "--listen=127.0.0.1:0", "--json", "--db", url}, flags...)...))
		load := newWorkload(100, 10)
		return func() {
			post(address+"/v1/worlds/"+world+"/ticks", secret, savefile.AppendLine(nil, ecs.Line{Commit: load.next()}))
		}
	}
	open, checked := poster("open", "", "--anonymous"), poster("shard-1", secret)
	for b.Loop() {
		times := medians(scaled(3001, 301), open, checked)
		atMost("POST of one tick with a stored token ÷ with none", ratio(times[1], times[0]), 1.05, "%s, %s", ms(times[1]), ms(times[0]))
	}
}
