package viewer_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/server"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// patience is how long the page may take to show something, on a busy machine.
const patience = time.Minute

// page is one tab of a headless browser, and the server that it looks at.
type page struct {
	t     *testing.T
	tab   context.Context
	store *eventstore.Store
	url   string
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func findBrowser(t *testing.T) string {
	for _, name := range []string{
		os.Getenv("WORLDSTORE_CHROMIUM"), "chromium", "chromium-browser", "google-chrome", "chrome",
		"/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
	} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	const message = "the viewer's tests need Chromium: put it on the PATH, or name it in WORLDSTORE_CHROMIUM"
	if os.Getenv("CI") == "true" {
		t.Fatal(message)
	}
	t.Skip(message)
	return ""
}

// newPage starts a browser. The test fails if the page throws, breaks its content
// security policy, or asks for anything but from a loopback server.
func newPage(t *testing.T) *page {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(findBrowser(t)), chromedp.WindowSize(1100, 800), chromedp.DisableGPU, chromedp.StartTimeout(2*time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0)) // Chromium will not start as root otherwise
	store, err := eventstore.Open(t.Context(), pgtest.New(t))
	must(t, err)
	t.Cleanup(store.Close)
	p := &page{t: t, store: store}
	p.serve(server.Config{})

	browser, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	var mu sync.Mutex
	var faults []string
	p.tab, _ = chromedp.NewContext(browser, chromedp.WithErrorf(func(string, ...any) {}), chromedp.WithListener(func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch event := event.(type) {
		case *runtime.EventExceptionThrown:
			faults = append(faults, event.ExceptionDetails.Text+" "+event.ExceptionDetails.Exception.Description)
		case *log.EventEntryAdded:
			if event.Entry.Level == "error" && event.Entry.Source != "network" {
				faults = append(faults, event.Entry.Text)
			}
		case *network.EventRequestWillBeSent:
			if !strings.HasPrefix(event.Request.URL, "http://127.0.0.1:") {
				faults = append(faults, "asked for "+event.Request.URL)
			}
		}
	}))
	must(t, chromedp.Do(p.tab))
	t.Cleanup(func() {
		_ = chromedp.Cancel(p.tab) // stop kills a browser that will not close
		mu.Lock()
		defer mu.Unlock()
		for _, fault := range faults {
			t.Errorf("the page: %s", fault)
		}
	})
	return p
}

// serve starts a server on the page's database, and returns a function that stops it.
func (p *page) serve(config server.Config) (stop func()) {
	if config.Address == "" {
		config.Address = "127.0.0.1:0"
	}
	s, err := server.Listen(config)
	must(p.t, err)
	p.url = s.URL()
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- s.Serve(ctx, p.store) }()
	stop = sync.OnceFunc(func() {
		cancel()
		must(p.t, <-served)
	})
	p.t.Cleanup(stop)
	return stop
}

// call makes a request such as "POST arena/ticks", which must succeed.
func (p *page) call(line, body string) {
	p.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	r, err := http.NewRequestWithContext(p.t.Context(), method, p.url+"/v1/worlds/"+path, strings.NewReader(body))
	must(p.t, err)
	r.Close = true
	response, err := http.DefaultClient.Do(r)
	must(p.t, err)
	defer response.Body.Close()
	if answer, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK {
		p.t.Fatalf("%s: %s", line, answer)
	}
}

func (p *page) do(actions ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.tab, 2*time.Minute)
	defer cancel()
	must(p.t, chromedp.Do(ctx, actions...))
}

// open loads the viewer afresh, at an address such as "world=arena&tick=3".
func (p *page) open(address string) {
	p.t.Helper()
	// Without a new query, the browser would only move within the page that it has.
	p.do(chromedp.Navigate(p.url + "/?" + rand.Text() + "#" + address))
	p.until("document.readyState", "complete")
}

// press sends each character with its key, as a keyboard does. chromedp.KeyEvent sends
// them apart, and so types even a key that the page has taken as a shortcut.
func (p *page) press(keys string) {
	p.t.Helper()
	p.do(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		for _, key := range keys {
			events := kb.Encode(key)
			down, up := *events[0], *events[len(events)-1]
			down.Text = events[1].Text
			for _, event := range []input.DispatchKeyEventParams{down, up} {
				if _, err := chromedp.Call(ctx, input.DispatchKeyEvent, event); err != nil {
					return err
				}
			}
		}
		return nil
	}))
}

// point is the pixel at a share of an element's width and height.
func (p *page) point(selector string, across, down float64) (x, y float64) {
	p.t.Helper()
	p.until(fmt.Sprintf("document.querySelector(%q)?.offsetWidth > 0", selector), "true")
	var box struct{ X, Y, Width, Height float64 }
	must(p.t, json.Unmarshal([]byte(p.eval(fmt.Sprintf("JSON.stringify(document.querySelector(%q).getBoundingClientRect())", selector))), &box))
	return box.X + across*box.Width, box.Y + down*box.Height
}

func (p *page) click(selector string) {
	p.t.Helper()
	p.do(chromedp.MouseClickXY(p.point(selector, 0.5, 0.5)))
}

// fill replaces what an input holds by typing, and presses Enter.
func (p *page) fill(selector, text string) {
	p.t.Helper()
	p.eval(fmt.Sprintf("document.querySelector(%q).focus(), document.activeElement.select()", selector))
	p.press(text + "\r")
}

// eval returns the value of a JavaScript expression, which may await, as text.
func (p *page) eval(expression string) string {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.tab, 2*time.Minute)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[string]("(async () => String(await ("+expression+")))()", chromedp.EvalAwaitPromise))
	must(p.t, err)
	return value
}

// until waits for an expression to have a value.
func (p *page) until(expression, want string) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(40 * time.Millisecond) {
		got := p.eval(expression)
		if got == want {
			return
		}
		if time.Now().After(deadline) {
			p.t.Fatalf("%s\n got %q\nwant %q\nproblem shown: %s", expression, got, want, p.eval(`document.querySelector("#problem:not([hidden])")?.textContent`))
		}
	}
}

// shows waits for the elements that match a selector to have these texts.
func (p *page) shows(selector string, texts ...string) {
	p.t.Helper()
	p.until(fmt.Sprintf(`[...document.querySelectorAll(%q)].filter((node) => node.checkVisibility()).map((node) => node.textContent).join(" | ")`, selector),
		strings.Join(texts, " | "))
}

func (p *page) isAt(tick any) {
	p.t.Helper()
	p.until(`document.querySelector("#timeline").ariaValueNow`, fmt.Sprint(tick))
}

// spot is an expression for the centre, on the screen, of the map's pixels of the red team's colour.
const spot = `(() => {
	const map = document.querySelector("#map"), box = map.getBoundingClientRect();
	const { data } = map.getContext("2d").getImageData(0, 0, map.width, map.height);
	let x = 0, y = 0, n = 0;
	for (let i = 0; i < data.length; i += 4) {
		if (data[i] === 0xff && data[i + 1] === 0x6b && data[i + 2] === 0x76 && data[i + 3] === 0xff) {
			x += (i / 4) % map.width, y += Math.floor(i / 4 / map.width), n++;
		}
	}
	return { x: box.x + x / n, y: box.y + y / n, n };
})()`

func (p *page) findRed() (x, y float64) {
	p.t.Helper()
	p.until(spot+".n > 0", "true")
	var at struct{ X, Y float64 }
	must(p.t, json.Unmarshal([]byte(p.eval("JSON.stringify("+spot+")")), &at))
	return at.X, at.Y
}
