package clients

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

const (
	typescript = "../../clients/typescript"
	token      = "secret"
	// patience ends the programs of a test that hangs.
	patience = 3 * time.Minute
)

// programs is the folder that worldctl is built in.
var programs string

func TestMain(m *testing.M) {
	var err error
	if programs, err = os.MkdirTemp("", "clients"); err != nil {
		panic(err)
	}
	code := pgtest.Wrap(m).Run()
	_ = os.RemoveAll(programs)
	os.Exit(code)
}

func build(name string, args ...string) error {
	if output, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w\n%s", name, args, err, output)
	}
	return nil
}

var (
	buildWorldctl = sync.OnceValue(func() error {
		return build("go", "build", "-o", filepath.Join(programs, "worldctl.exe"), "../../cmd/worldctl")
	})
	buildTypeScript = sync.OnceValue(func() error {
		return build("node", typescript+"/node_modules/typescript/bin/tsc", "--noCheck", "--project", typescript)
	})
	// The go command runs a test again only if a folder that the test itself has read changes.
	noteSources = sync.OnceValue(func() error {
		return filepath.WalkDir("../..", func(_ string, entry fs.DirEntry, _ error) error {
			if name := entry.Name(); name == "node_modules" || name == "dist" || name == ".git" && entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		})
	})
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// need skips the test if a tool is missing, except in CI.
func need(t *testing.T, tool string, err error) {
	t.Helper()
	if err != nil && os.Getenv("CI") != "true" {
		t.Skipf("this test needs %s: %v", tool, err)
	}
	must(t, err)
}

// node returns the command line of one of the TypeScript package's programs.
func node(t *testing.T, program string) []string {
	t.Helper()
	need(t, "Node.js 20 or later", exec.Command("node", "-e", `"".isWellFormed()`).Run())
	_, err := os.Stat(typescript + "/node_modules/typescript")
	need(t, "npm ci in clients/typescript", err)
	must(t, buildTypeScript())
	return []string{"node", typescript + "/dist/" + program}
}

// python returns the command line that runs Python with these arguments.
func python(t *testing.T, args ...string) []string {
	t.Helper()
	need(t, "Python 3.10 or later", exec.Command("python3", "-c", "import sys; assert sys.version_info >= (3, 10)").Run())
	// -S leaves out everything but the standard library.
	return append([]string{"python3", "-S", "-B"}, args...)
}

// forEachClient runs a test for both clients, each with a server and a database of its own.
func forEachClient(t *testing.T, test func(*testing.T, *server), flags ...string) {
	t.Parallel()
	for name, driver := range map[string]func(*testing.T) []string{
		"typescript": func(t *testing.T) []string { return node(t, "test/driver.js") },
		"python":     func(t *testing.T) []string { return python(t, "../../clients/python/tests/driver.py") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newServer(t, driver(t), flags...))
		})
	}
}

// process is a program that speaks lines of JSON.
type process struct {
	cmd *exec.Cmd
	in  io.Writer
	out *json.Decoder
}

func start(t *testing.T, args ...string) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env = append(os.Environ(), "PYTHONPATH=../../clients/python", "WORLDSTORE_TOKEN="+token, "WORLDSTORE_READ_TOKEN=", "no_proxy=127.0.0.1")
	cmd.Stderr = t.Output()
	in, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	p := &process{cmd, in, json.NewDecoder(bufio.NewReader(out))}
	t.Cleanup(p.kill)
	return p
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have been killed already
	_ = p.cmd.Wait()
}

// server is worldctl serve, whose world is called arena.
type server struct {
	*process
	t      *testing.T
	url    string
	args   []string
	driver []string
}

func newServer(t *testing.T, driver []string, flags ...string) *server {
	must(t, noteSources())
	must(t, buildWorldctl())
	args := []string{filepath.Join(programs, "worldctl.exe"), "serve", "--json", "--db", pgtest.New(t)}
	s := &server{t: t, url: "http://127.0.0.1:0", args: append(args, flags...), driver: driver}
	s.start()
	return s
}

// start starts the server, after a kill at the same address.
func (s *server) start() {
	s.process = start(s.t, append(s.args, "--listen", strings.TrimPrefix(s.url, "http://"))...)
	var listening struct{ URL string }
	must(s.t, s.out.Decode(&listening))
	s.url = listening.URL
}

// ask makes an operator's request, of a route below /v1/worlds/.
func (s *server) ask(method, route, body string) json.RawMessage {
	s.t.Helper()
	request, err := http.NewRequest(method, s.url+"/v1/worlds/"+route, strings.NewReader(body))
	must(s.t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	must(s.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		s.t.Fatalf("%s %s: %s %v", method, route, answer, err)
	}
	return answer
}

// holds checks the head.
func (s *server) holds(tick int, entities string) {
	s.t.Helper()
	var head struct {
		Tick     int
		Entities json.RawMessage
	}
	must(s.t, json.Unmarshal(s.ask("GET", "arena/state", ""), &head))
	same(s.t, head.Entities, entities)
	if head.Tick != tick {
		s.t.Fatalf("the head is %d, want %d", head.Tick, tick)
	}
}

func same(t *testing.T, got json.RawMessage, want string) {
	t.Helper()
	var a, b any
	must(t, json.Unmarshal(got, &a))
	must(t, json.Unmarshal([]byte(want), &b))
	if !reflect.DeepEqual(a, b) {
		t.Fatalf("\n got %.1000s\nwant %.1000s", got, want)
	}
}

// client is a driver program. The arguments of a call are the members of a JSON object.
type client struct {
	*process
	s *server
}

type answer struct {
	Result        json.RawMessage
	Code, Message string
}

func (s *server) client() client { return client{start(s.t, s.driver...), s} }

// options gives the arguments of open and follow.
func (s *server) options(more ...string) string {
	members := append([]string{fmt.Sprintf(`"url":%q,"world":"arena","token":%q`, s.url, token)}, more...)
	return `"options":{` + strings.Join(members, ",") + `}`
}

// game opens a recorder that sends ticks only when it is flushed, unless an option says otherwise.
func (s *server) game(options ...string) client {
	s.t.Helper()
	c := s.client()
	c.do("open", s.options(append([]string{`"intervalMs":1e6`}, options...)...))
	return c
}

func (c client) try(call string, args ...string) (a answer) {
	c.s.t.Helper()
	_, err := fmt.Fprintf(c.in, "{%s}\n", strings.Join(append([]string{`"call":"` + call + `"`}, args...), ","))
	must(c.s.t, err)
	must(c.s.t, c.out.Decode(&a))
	return a
}

func (c client) do(call string, args ...string) json.RawMessage {
	c.s.t.Helper()
	a := c.try(call, args...)
	if a.Code != "" {
		c.s.t.Fatalf("%s %.200s: %s: %s", call, args, a.Code, a.Message)
	}
	return a.Result
}

func (c client) fails(code, call string, args ...string) {
	c.s.t.Helper()
	if a := c.try(call, args...); a.Code != code || a.Message == "" {
		c.s.t.Fatalf("%s %.200s gave %q (%s), want %s", call, args, a.Code, a.Message, code)
	}
}

// save commits a frame and flushes it.
func (c client) save(entities string) {
	c.s.t.Helper()
	c.do("commit", frame(entities))
	c.do("flush")
}

type status struct {
	Tick, Durable, BufferedBytes int
	Error                        string
}

func (c client) status() (s status) {
	c.s.t.Helper()
	must(c.s.t, json.Unmarshal(c.do("status"), &s))
	return s
}

func frame(entities string) string { return `"frame":{"entities":` + entities + `}` }

func component(entity, name, value string) string {
	return fmt.Sprintf(`"entity":%q,"component":%q,"value":%s`, entity, name, value)
}
