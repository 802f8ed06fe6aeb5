package server

import (
	"context"
	_ "embed"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/viewer"
)

//go:embed openapi.yaml
var openAPI []byte

// route is one operation of the API.
type route struct {
	method, path string
	// parameters are all that the route accepts. Any other is refused, because a
	// misspelt selection that was ignored would restore the whole world.
	parameters []string
	body       bodyKind
	public     bool // needs no token
	handle     func(context.Context, *call) error
}

// bodyKind says what a route makes of the request's body.
type bodyKind int

const (
	noBody         bodyKind = iota
	parametersBody          // a JSON object of parameters
	documentBody            // a file
	eitherBody              // a file, or a JSON object of parameters that may hold it
)

func (s *Server) routes() []route {
	const world = "/v1/worlds/{world}"
	const selection = " entity descendants with-refs with where only without resource"
	at := func(method, path, parameters string, body bodyKind, handle func(context.Context, *call) error) route {
		return route{method: method, path: path, parameters: strings.Fields(parameters), body: body, handle: handle}
	}
	return []route{
		at("GET", "/v1/worlds", "", noBody, s.listWorlds),
		at("GET", world, "", noBody, s.describeWorld),
		at("GET", world+"/state", "at as-written"+selection, noBody, s.readState),
		at("GET", world+"/diff", "from to other limit"+selection, noBody, s.readDiff),
		at("GET", world+"/history", "entity resources component by from to limit", noBody, s.readHistory),
		at("GET", world+"/export", "from to"+selection, noBody, s.export),
		at("GET", world+"/play", "from to step limit frame"+selection, noBody, s.play),
		at("GET", world+"/stream", "from catchup"+selection, noBody, s.stream),
		at("GET", world+"/activity", "from to buckets", noBody, s.readActivity),
		at("GET", world+"/schema", "", noBody, s.readSchema),
		at("GET", world+"/tags", "", noBody, s.listTags),

		at("POST", world+"/ticks", "after data-version packed force", documentBody, s.appendTicks),
		at("POST", world+"/restore", "to by dry-run force"+selection, parametersBody, s.restore),
		at("POST", world+"/merge", "file new-ids resource data-version dry-run force", eitherBody, s.merge),
		at("POST", world+"/upgrade", "schema correction dry-run force", eitherBody, s.upgrade),
		at("POST", world+"/fork", "name new at", parametersBody, s.fork),
		at("PUT", world+"/schema", "correction force", documentBody, s.storeSchema),
		at("PUT", world+"/tags/{name}", "at force", parametersBody, s.tag),
		at("DELETE", world+"/tags/{name}", "", noBody, s.untag),

		at("GET", "/metrics", "", noBody, s.readMetrics),
		{method: "GET", path: "/healthz", public: true, handle: s.checkHealth},
		{method: "GET", path: "/openapi.yaml", public: true, handle: describeAPI},
	}
}

func (s *Server) handler() http.Handler {
	mux := http.NewServeMux()
	viewer.Register(mux)
	methods := map[string][]string{}
	for _, route := range s.routes() {
		mux.Handle(route.method+" "+route.path, s.metrics.observe(route, s.adapt(route)))
		methods[route.path] = append(methods[route.path], route.method)
	}
	// The mux's own refusals are plain text, where clients expect the API's errors.
	for path, allowed := range methods {
		if slices.Contains(allowed, http.MethodGet) {
			allowed = append(allowed, http.MethodHead)
		}
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			writeRefusal(w, refuse(http.StatusMethodNotAllowed, "method_not_allowed", "%s takes %s, not %s", path, strings.Join(allowed, " or "), r.Method))
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		writeRefusal(w, refuse(http.StatusNotFound, "no_route", "there is no route %s %s; /openapi.yaml lists them, and a / in a name is written %%2F", r.Method, r.URL.Path))
	})

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if r.ContentLength != 0 {
			// It also covers a body that is refused unread, which net/http drains.
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(s.config.Timeout)) // fails only once the connection is gone
		}
		if err := s.checkSite(r); err != nil {
			writeRefusal(w, err)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

func (s *Server) checkHealth(ctx context.Context, c *call) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if s.store.Pool().Ping(ctx) != nil {
		// The cause names hosts and roles, and this route needs no token.
		return refuse(http.StatusServiceUnavailable, "unavailable", "the database does not answer")
	}
	return c.answer(map[string]string{"status": "ok"})
}

func describeAPI(_ context.Context, c *call) error {
	_, err := c.output("application/yaml").Write(openAPI)
	return err
}
