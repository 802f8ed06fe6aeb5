package server

import (
	"bytes"
	"encoding/json"
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/ops"
	"github.com/worldstore/worldstore/ecs"
)

// parameters are a request's options, from its query and its body. The getters
// keep the first fault in err, which a handler checks once it has read them all.
type parameters struct {
	values url.Values
	err    error
}

// readParameters gathers a route's parameters, and returns the body if that is a file.
func readParameters(route route, rawQuery string, body []byte) (*parameters, []byte, error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return nil, nil, invalid("the query: %v", err)
	}
	p := &parameters{values: url.Values{}}
	for key, values := range query {
		p.add(key, values...)
	}
	if route.body != documentBody && len(bytes.TrimSpace(body)) > 0 {
		var object map[string]json.RawMessage
		err := json.Unmarshal(body, &object)
		switch {
		case route.body == eitherBody && (err != nil || !namesAny(object, route.parameters)):
		case err != nil:
			return nil, nil, invalid("the body must be a JSON object of parameters: %v", err)
		default:
			// Go's decoder lets a repeated key win silently.
			if _, err := ecs.ParseValue(body); err != nil {
				return nil, nil, invalid("the body: %v", err)
			}
			for key, raw := range object {
				p.addJSON(key, raw)
			}
			body = nil
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.values)) {
		if route.right != public && !slices.Contains(route.parameters, name) {
			takes := "none"
			if len(route.parameters) > 0 {
				takes = strings.Join(route.parameters, ", ")
			}
			return nil, nil, invalid("unknown parameter %q; this route takes %s", name, takes)
		}
	}
	return p, body, p.err
}

// namesAny tells an object of parameters from a file that is a JSON object.
func namesAny(object map[string]json.RawMessage, parameters []string) bool {
	for key := range object {
		if slices.Contains(parameters, flagName(key)) {
			return true
		}
	}
	return len(object) == 0
}

// flagName lets dry_run stand for dry-run, as most languages need.
func flagName(key string) string { return strings.ReplaceAll(key, "_", "-") }

func (p *parameters) add(key string, values ...string) {
	p.values[flagName(key)] = append(p.values[flagName(key)], values...)
}

// addJSON takes a string as its content, a list as repeats, and anything else as
// its text, which keeps every digit of a tick or an id.
func (p *parameters) addJSON(key string, raw json.RawMessage) {
	items := []json.RawMessage{raw}
	if raw[0] == '[' {
		_ = json.Unmarshal(raw, &items) // it has been parsed once already
	}
	if len(items) == 0 {
		p.failf("%s is an empty list; leave it out to mean everything", key)
	}
	for _, item := range items {
		text := string(item)
		switch {
		case text == "null":
			p.failf("%s is null; leave it out instead", key)
		case item[0] == '"':
			_ = json.Unmarshal(item, &text) // as above
		case (item[0] == '{' || item[0] == '[') && key != "file" && key != "schema":
			p.failf("%s must be text, a number or a list of those", key)
		}
		p.add(key, text)
	}
}

func (p *parameters) failf(format string, args ...any) {
	if p.err == nil {
		p.err = invalid(format, args...)
	}
}

func (p *parameters) has(name string) bool { return p.values.Has(name) }

func (p *parameters) require(names ...string) {
	for _, name := range names {
		if !p.has(name) {
			p.failf("the parameter %s is required", name)
		}
	}
}

// list refuses an empty value, so that an unset variable in "by=$WHO" does not mean everyone.
func (p *parameters) list(name string) []string {
	if slices.Contains(p.values[name], "") {
		p.failf("%s is empty", name)
	}
	return p.values[name]
}

func (p *parameters) text(name string) string {
	if len(p.list(name)) > 1 {
		p.failf("%s is given more than once", name)
	}
	return p.values.Get(name)
}

// flag is true for a parameter given with no value.
func (p *parameters) flag(name string) bool {
	if !p.has(name) {
		return false
	}
	if slices.Equal(p.values[name], []string{""}) {
		return true
	}
	set, err := strconv.ParseBool(p.text(name))
	if err != nil {
		p.failf("%s is %q; write true or false", name, p.text(name))
	}
	return set
}

func (p *parameters) integer(name string, fallback, least, most int64) int64 {
	if !p.has(name) {
		return fallback
	}
	n, err := strconv.ParseInt(p.text(name), 10, 64)
	if err != nil || n < least || n > most {
		p.failf("%s is %q; write a whole number from %d to %d", name, p.text(name), least, most)
	}
	return n
}

func (p *parameters) limit() int64 { return p.integer("limit", math.MaxInt64, 1, math.MaxInt64) }

func (p *parameters) version(name string) int { return int(p.integer(name, 0, 1, math.MaxInt32)) }

func (p *parameters) edit() ops.Edit {
	return ops.Edit{DryRun: p.flag("dry-run"), Force: p.flag("force")}
}

func (p *parameters) position(name string, fallback ecs.Position) ecs.Position {
	if !p.has(name) {
		return fallback
	}
	text := p.text(name)
	if strings.TrimSpace(text) == "" {
		p.failf("%s is empty", name)
	}
	// In a query, the + of a time's zone arrives as a space unless the client encoded it.
	if at, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "+", 1)); err == nil {
		return ecs.AtTime(at)
	}
	position, err := ecs.ParsePosition(text)
	if err != nil {
		p.failf("%s: %v", name, err)
	}
	return position
}

// span reads from and to, which default to the whole history.
func (p *parameters) span() (from, to ecs.Position) {
	return p.position("from", ecs.First()), p.position("to", ecs.Head())
}

func (p *parameters) selection() ecs.Selection {
	return ecs.Selection{
		Entities:    p.list("entity"),
		Prefixes:    p.list("prefix"),
		Descendants: p.flag("descendants"),
		WithRefs:    p.flag("with-refs"),
		With:        p.list("with"),
		Where:       p.text("where"),
		Only:        p.list("only"),
		Without:     p.list("without"),
		Resources:   p.list("resource"),
	}
}
