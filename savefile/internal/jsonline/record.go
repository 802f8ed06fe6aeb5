package jsonline

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/savefile/internal/spelling"
)

var (
	lineKeys   = []string{"tick", "time", "version", "kind", "inputs", "meta", "upgraded", "events", "entities", "resources", "actors"}
	headerKeys = []string{"format", "schema", "tags", "last_id", "partial", "first_events"}
	kinds      = ecs.Kinds()
)

// record reads the members of a line or a header. Keys come in any order, so
// which of the two it is shows only at the end.
func (d *Decoder) record(r *Record) error {
	var (
		header    Header
		seen      []string
		resources []ecs.Component
		isDelta   bool
	)
	err := d.sequence('}', func() error {
		key, err := d.key()
		if err != nil {
			return err
		}
		if slices.Contains(seen, key) {
			return fmt.Errorf("the key %q is repeated", key)
		}
		seen = append(seen, key)
		switch {
		case key == "events":
			r.Events, err = d.eventList(d.events)
			d.events, isDelta = len(r.Events), r.Events != nil
		case key == "first_events":
			header.FirstEvents, err = d.eventList(0)
		case key == "entities":
			r.Frame, err = d.frame()
		case key == "actors":
			r.Actors, err = d.actors()
		case key == "resources":
			if resources, err = d.components(nil); err != nil {
				err = fmt.Errorf("resources: %w", err)
			}
		case slices.Contains(lineKeys, key), slices.Contains(headerKeys, key):
			var value string
			if value, err = d.value(); err == nil {
				err = d.setField(&r.Line, &header, key, value)
			}
			if err != nil {
				err = fmt.Errorf("%s: %w", key, err)
			}
		case slices.Contains(seen, "format"):
			err = unknownKey(key, headerKeys, "")
		default:
			err = unknownKey(key, lineKeys, "; --jq converts other JSON")
		}
		return err
	})
	if err != nil {
		return err
	}

	allowed := lineKeys
	if slices.Contains(seen, "format") {
		allowed, r.Header = headerKeys, &header
	}
	for _, key := range seen {
		if !slices.Contains(allowed, key) {
			return unknownKey(key, allowed, "")
		}
	}
	switch {
	case r.Header != nil:
	case !slices.Contains(seen, "tick"):
		return errors.New(`the line has no "tick"`)
	case r.Frame != nil && isDelta:
		return errors.New(`the line has both "entities" and "events"; it is a frame or a delta, not both`)
	case r.Frame != nil:
		r.Frame.SetComponents("", resources)
		r.Frame.Tick = r.Tick
	case slices.Contains(seen, "entities") && !isDelta:
		return errors.New(`"entities" is null; a frame of an empty world has "entities":{}`)
	case len(r.Actors) > 0:
		return errors.New(`"actors" belongs to a frame, which needs "entities" too; in a delta, each event names its "actor"`)
	case len(resources) > 0:
		return errors.New(`"resources" belongs to a frame, which needs "entities" too; in a delta, a resource is an event with no "entity"`)
	}
	return nil
}

func unknownKey(key string, known []string, advice string) error {
	if tidy := strings.ToLower(strings.TrimSpace(key)); slices.Contains(known, tidy) {
		return fmt.Errorf("unknown key %q; did you mean %q?", key, tidy)
	}
	return fmt.Errorf("unknown key %.100q (the keys are %s)%s", key, strings.Join(known, ", "), advice)
}

func (d *Decoder) setField(line *ecs.Line, header *Header, key, value string) (err error) {
	if value == "null" && key != "tick" && key != "format" {
		return nil
	}
	var n int64
	switch key {
	case "tick":
		line.Tick, err = d.tick(value)
	case "time":
		line.Time, err = d.opts.Times.Parse(textOf(value))
	case "version":
		if n, err = count(value, 0); err == nil && (n < 1 || n > math.MaxInt32) {
			return fmt.Errorf("%d is out of range; versions count from 1", n)
		}
		line.Version = int(n)
	case "kind":
		i := slices.Index(kinds, ecs.Kind(strings.ToLower(strings.TrimSpace(textOf(value)))))
		if i < 0 {
			return fmt.Errorf("%.40s is not one of %v", value, kinds)
		}
		line.Kind = kinds[i]
	case "inputs":
		line.Inputs = ecs.Value(value)
	case "meta":
		line.Meta = ecs.Value(value)
	case "upgraded":
		line.Upgraded, err = boolean(value)
	case "format":
		if textOf(value) != Format {
			return fmt.Errorf("%.40s is not %q, the format that this release reads", value, Format)
		}
	case "schema":
		header.Schema = ecs.Value(strings.Clone(value))
	case "tags":
		header.Tags, err = d.tags(value)
	case "last_id":
		if header.LastID, err = count(value, 0); header.LastID > math.MaxInt64/2 {
			return fmt.Errorf("%d leaves no room for new ids", header.LastID)
		}
	case "partial":
		header.Partial, err = boolean(value)
	}
	return err
}

// textOf returns a string's text, and any other value as it is.
func textOf(value string) string {
	if value[0] == '"' {
		return jsontext.Unquote(value)
	}
	return value
}

// count reads 12, 12.0 or "12", and adds offset.
func count(value string, offset int64) (int64, error) {
	number, grouped, ok := spelling.Number(spelling.Unpad(strings.TrimSpace(textOf(value))), '.')
	if !ok || grouped {
		return 0, fmt.Errorf("%.40s is not a number", value)
	}
	return spelling.Count(number, offset)
}

func (d *Decoder) tick(value string) (ecs.Tick, error) {
	n, err := count(value, d.opts.TickOffset)
	return ecs.Tick(n), spelling.AdviseOffset(err)
}

func boolean(value string) (bool, error) {
	if value != "true" && value != "false" && value != "null" {
		return false, fmt.Errorf("%.40s is neither true nor false", value)
	}
	return value == "true", nil
}

func (d *Decoder) tags(value string) (map[string]ecs.Tick, error) {
	if value[0] != '{' {
		return nil, errors.New("expected an object of names and ticks")
	}
	tags := map[string]ecs.Tick{}
	for name, text := range jsontext.Members(value) {
		if position, err := ecs.ParsePosition(name); err != nil || position != ecs.AtTag(name) {
			return nil, fmt.Errorf("%.100q cannot be a tag, because it would be read as another position", name)
		}
		tick, err := d.tick(text)
		if err != nil {
			return nil, fmt.Errorf("%.100q: %w", name, err)
		}
		tags[strings.Clone(name)] = tick
	}
	return tags, nil
}
