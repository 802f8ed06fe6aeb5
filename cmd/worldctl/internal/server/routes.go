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
	right      right
	// long marks work that may rightly be silent for any time. It has no time limit,
	// and stops, ready to be run again, when its client leaves.
	long   bool
	handle func(context.Context, *call) error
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
	const selection = " entity prefix descendants with-refs with where only without resource"
	const erasure = "entity descendants only actor text yes force reason"
	at := func(needs right, method, path, parameters string, body bodyKind, handle func(context.Context, *call) error) route {
		return route{method: method, path: path, parameters: strings.Fields(parameters), body: body, right: needs, handle: handle}
	}
	long := func(r route) route {
		r.long = true
		return r
	}
	return []route{
		at(reading, "GET", "/v1/worlds", "", noBody, listWorlds),
		at(reading, "GET", world, "", noBody, withLog(describeWorld)),
		at(reading, "GET", world+"/state", "at as-written version"+selection, noBody, readState),
		at(reading, "GET", world+"/diff", "from to other limit"+selection, noBody, readDiff),
		at(reading, "GET", world+"/history", "entity as-written resources component by from to limit", noBody, readHistory),
		at(reading, "GET", world+"/find", "when from to bisect"+selection, noBody, find),
		at(reading, "GET", world+"/export", "from to format"+selection, noBody, export),
		at(reading, "GET", world+"/play", "from to step limit frame"+selection, noBody, play),
		at(reading, "GET", world+"/stream", "from catchup version"+selection, noBody, s.stream),
		at(reading, "GET", world+"/activity", "from to buckets", noBody, readActivity),
		at(reading, "GET", world+"/schema", "", noBody, readSchema),
		at(reading, "GET", world+"/size", "", noBody, withLog(readSize)),
		at(reading, "GET", world+"/tags", "", noBody, withLog(listTags)),
		at(reading, "GET", world+"/audit", "", noBody, readAudit),
		at(reading, "GET", world+"/transfers", "", noBody, listTransfers),
		long(at(reading, "GET", world+"/verify", "refs", noBody, verify)),

		at(writing, "POST", world+"/ticks", "after generation version data-version packed partial force", documentBody, s.appendTicks),
		at(writing, "PUT", world+"/schema", "correction force reason", documentBody, storeSchema),
		at(writing|operating, "PUT", world+"/tags/{name}", "at force", parametersBody, tag),
		at(writing|operating, "POST", world+"/move", "to new-ids force reason"+selection, parametersBody, move),
		at(writing|operating, "POST", world+"/receive", "", noBody, receive),

		at(operating, "POST", world+"/restore", "to by until whole-ticks dry-run force reason"+selection, parametersBody, restore),
		at(operating, "POST", world+"/merge", "file new-ids whole resource data-version dry-run force reason", eitherBody, s.merge),
		at(operating, "POST", world+"/upgrade", "schema correction dry-run force reason", eitherBody, upgrade),
		at(operating, "POST", world+"/fork", "name new at", parametersBody, fork),
		at(operating, "POST", world+"/rewind", "to keep-as across-transfers force reason", parametersBody, rewind),
		at(operating, "POST", world+"/transfers/{name}/return", "reason", parametersBody, returnTransfer),
		at(operating, "DELETE", world+"/tags/{name}", "", noBody, withLog(untag)),
		long(at(operating, "POST", world+"/verify", "repair refs", parametersBody, verify)),
		long(at(operating, "POST", world+"/snapshot", "", noBody, withLog(snapshot))),
		long(at(operating, "POST", world+"/compact", "before", parametersBody, compact)),
		long(at(operating, "POST", world+"/thin", "before every keep-component yes reason", parametersBody, thin)),
		long(at(operating, "POST", world+"/prune", "before yes reason", parametersBody, prune)),
		long(at(operating, "POST", world+"/erase", erasure, parametersBody, erase)),
		long(at(operating, "POST", "/v1/erase", erasure, parametersBody, erase)),
		long(at(operating, "DELETE", world, "yes force reason", noBody, drop)),

		at(reading, "GET", "/v1/policies", "", noBody, listPolicies),
		at(operating, "PUT", "/v1/policies/{name}", "tiers compact-after keep-component", parametersBody, storePolicy),
		at(operating, "DELETE", "/v1/policies/{name}", "", noBody, deletePolicy),
		long(at(operating, "POST", "/v1/maintain", "world dry-run reason", parametersBody, maintain)),

		at(reading, "GET", "/v1/audit", "", noBody, readAudit),
		at(reading, "GET", "/v1/transfers", "", noBody, listTransfers),
		at(administering, "GET", "/v1/tokens", "", noBody, listTokens),
		at(administering, "POST", "/v1/tokens", "name world allow", parametersBody, createToken),
		at(administering, "DELETE", "/v1/tokens/{name}", "", noBody, revokeToken),

		at(reading, "GET", "/metrics", "world", noBody, s.readMetrics),
		at(public, "GET", "/healthz", "", noBody, s.checkHealth),
		at(public, "GET", "/openapi.yaml", "", noBody, describeAPI),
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
	return c.answer(map[string]string{"status": "ok"}, nil)
}

func describeAPI(_ context.Context, c *call) error {
	_, err := c.output("application/yaml").Write(openAPI)
	return err
}
