package server

import (
	"errors"
	"net/http"
	"slices"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/glob"
)

// right is a set of things that a token allows. A route needs any one of its set.
type right int

const (
	reading       right = 1 << iota // GET
	tryingOut                       // dry runs
	writing                         // a game's own ticks, schema and tags
	operating                       // restore and the like
	administering                   // tokens; no stored token has it

	public     right = 0 // needs no token
	everyRight       = reading | tryingOut | writing | operating | administering
)

// grant is what one request may do.
type grant struct {
	who    string // for the audit
	rights right
	worlds []string // patterns; nil for all worlds
}

func grantOf(token eventstore.Token) grant {
	g := grant{who: token.Name, worlds: append([]string{}, token.Worlds...)}
	for _, name := range token.Rights {
		g.rights |= map[string]right{"read": reading | tryingOut, "write": writing, "operate": operating}[name]
	}
	if slices.Contains(g.worlds, "*") {
		g.worlds = nil
	}
	return g
}

// covers reports whether the caller may know of a world. A handler that lists or
// names any world but the route's own must ask it, or [grant.reach].
func (g grant) covers(world string) bool {
	return g.worlds == nil || slices.ContainsFunc(g.worlds, func(pattern string) bool { return glob.Match(pattern, world) })
}

// reach refuses a world outside the token's as if there were none, whether there is or not. "" is no world.
func (g grant) reach(world string) error {
	if world == "" || g.covers(world) {
		return nil
	}
	return refuse(http.StatusNotFound, "not_found", "there is no world named %q", world)
}

// reachNew is reach for a name that the request would give out.
func (g grant) reachNew(world string) error {
	if g.covers(world) {
		return nil
	}
	return refuse(http.StatusNotFound, "not_found", "there is no world named %q, and this token cannot make one", world)
}

// need refuses a caller who has none of the rights.
func (g grant) need(rights right) error {
	switch {
	case g.rights&rights != 0:
		return nil
	case g.rights&^tryingOut == reading:
		return refuse(http.StatusForbidden, "forbidden", "this token only reads")
	}
	name := "WORLDSTORE_TOKEN"
	switch {
	case rights&reading != 0, rights == tryingOut:
		name = "the right read"
	case rights&writing != 0:
		name = "the right write"
	case rights&operating != 0:
		name = "the right operate"
	}
	return refuse(http.StatusForbidden, "forbidden", "this needs %s", name)
}

// show hides the parent of a fork from a caller who may not know of it.
func (g grant) show(w report.World) report.World {
	if w.Parent != nil && !g.covers(*w.Parent) {
		w.Parent = nil
	}
	return w
}

// explain is the error as this caller may see it.
func (g grant) explain(err error) *refusal {
	r := explain(err)
	if g.worlds != nil && errors.Is(err, eventstore.ErrRewound) { // its message names the world that keeps the old history
		return &refusal{status: r.status, Code: r.Code, Message: eventstore.ErrRewound.Error()}
	}
	return r
}

// canTryOut reports whether a route has a dry run: by dry-run, or as a POST that lacks its yes.
func (r route) canTryOut() bool {
	return r.method == http.MethodPost && (slices.Contains(r.parameters, "dry-run") || slices.Contains(r.parameters, "yes"))
}

// authorize checks a request's token against its route. It runs before the body is read,
// when the request might yet be a dry run, and again once it has its parameters.
func (s *Server) authorize(route route, c *call) (err error) {
	if route.right == public {
		return nil
	}
	if c.grant, err = s.tokens.identify(c.request); err != nil {
		return err
	}
	if err := c.grant.reach(c.world); err != nil {
		return err
	}
	switch {
	case !route.canTryOut():
	case c.parameters == nil, slices.Contains(route.parameters, "yes") && !c.flag("yes"): // that answer has only counts
		return c.grant.need(route.right | tryingOut)
	case c.flag("dry-run"): // which shows values, so operating is not enough
		return c.grant.need(tryingOut)
	}
	return c.grant.need(route.right)
}
