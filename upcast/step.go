package upcast

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/jq"
)

// kind is a step's name in a schema file.
type kind string

const (
	renameField     kind = "rename_field"
	defaultField    kind = "default_field"
	dropField       kind = "drop_field"
	renameComponent kind = "rename_component"
	addComponent    kind = "add_component"
	dropComponent   kind = "drop_component"
	componentJQ     kind = "jq"
	entityJQ        kind = "entity_jq"
	componentGo     kind = "go"
	entityGo        kind = "entity_go"
	spawnJQ         kind = "spawn_jq"
	spawnGo         kind = "spawn_go"
	renameIDs       kind = "rename_ids"
	renameIDsGo     kind = "rename_ids_go"
	worldJQ         kind = "world_jq"
	worldGo         kind = "world_go"
)

// stepKeys gives the keys of each kind of step. Only the lists, "with" and "reads", are optional.
var stepKeys = map[kind][]string{
	renameField:     {"component", "from", "to"},
	defaultField:    {"component", "field", "value"},
	dropField:       {"component", "field"},
	renameComponent: {"from", "to"},
	addComponent:    {"component", "value", "with"},
	dropComponent:   {"component"},
	componentJQ:     {"component", "reads", "program"},
	entityJQ:        {"with", "reads", "program"},
	componentGo:     {"name", "component"},
	entityGo:        {"name", "with", "reads"},
	spawnJQ:         {"with", "reads", "program"},
	spawnGo:         {"name", "with", "reads"},
	renameIDs:       {"program"},
	renameIDsGo:     {"name"},
	worldJQ:         {"program"},
	worldGo:         {"name"},
}

// Step is one change to the shape of saved data. A step on a component applies
// to a resource of that name too. Mistakes in a step are reported by [New].
type Step struct {
	kind                                      kind
	component, field, from, to, program, name string
	value                                     ecs.Value // the text null is a value here
	with, reads                               []string

	convert   func(ecs.Value) (ecs.Value, error)
	edit      func(*Entity) error
	rename    func(string) (string, error)
	editWorld func(*ecs.State) error
	err       error // from encoding value, or why a stored program cannot run

	// Set by New.
	version, index int
	subject        string // the one component that the step reads, if it is that kind
	quotedKey      string // the field that it writes, as JSON
	compiled       *jq.Program
	refs           refPaths // where ids sit when a rename runs

	// Set on a migration's own copy of the step.
	resources ecs.State    // those in reads, as the step finds them
	matched   *atomic.Bool // whether it found anything to work on

	line int // in the schema file
}

// RenameField renames a top-level field and keeps its place. A value without the
// field is left alone; one that has both fields is an error.
func RenameField(component, from, to string) Step {
	return Step{kind: renameField, component: component, from: from, to: to}
}

// DefaultField gives a top-level field a value, encoded by [ecs.Encode], unless
// the field is there already. A component that is not an object is an error.
func DefaultField(component, field string, value any) Step {
	return Step{kind: defaultField, component: component, field: field}.withValue(value)
}

// DropField removes a top-level field, where it exists.
func DropField(component, field string) Step {
	return Step{kind: dropField, component: component, field: field}
}

// RenameComponent renames a component. An entity that has both is an error.
func RenameComponent(from, to string) Step {
	return Step{kind: renameComponent, from: from, to: to}
}

// AddComponent gives a value, encoded by [ecs.Encode], to each entity that lacks
// the component and has all those in with. It never adds a resource.
func AddComponent(component string, value any, with ...string) Step {
	return Step{kind: addComponent, component: component, with: slices.Clone(with)}.withValue(value)
}

// DropComponent removes a component. An entity left with none no longer exists.
func DropComponent(component string) Step {
	return Step{kind: dropComponent, component: component}
}

// JQ replaces each value of a component with the result of a jq program, or
// removes it if that is null. The program must give exactly one result, cannot
// read the clock, the environment or files, and is stopped if it never ends.
func JQ(component, program string) Step {
	return Step{kind: componentJQ, component: component, program: program}
}

// EntityJQ runs a jq program, under the rules of [JQ], on each entity that has all
// the components in with. Its input and its result are objects keyed by component;
// null or {} despawns the entity. Resources are left alone.
func EntityJQ(program string, with ...string) Step {
	return Step{kind: entityJQ, program: program, with: slices.Clone(with)}
}

func (s Step) withValue(value any) Step {
	s.value, s.err = encode(value)
	s.value = cmp.Or(s.value, "null")
	return s
}

// encode is ecs.Encode, except that it takes an ecs.Value as the JSON it holds,
// and gives the absent value for null.
func encode[T any](value T) (ecs.Value, error) {
	if text, ok := any(value).(ecs.Value); ok {
		return ecs.ParseValue([]byte(cmp.Or(text, "null")))
	}
	return ecs.Encode(value)
}

// String describes the step for people, as in "rename_field Health.hp to current".
func (s Step) String() string {
	var details string
	switch s.kind {
	case renameField:
		details = fmt.Sprintf("%s.%s to %s", s.component, s.from, s.to)
	case defaultField:
		details = fmt.Sprintf("%s.%s = %s", s.component, s.field, abridge(string(s.value), 40))
	case dropField:
		details = s.component + "." + s.field
	case renameComponent:
		details = s.from + " to " + s.to
	case addComponent:
		details = s.component + " = " + abridge(string(s.value), 40)
	case componentGo:
		details = s.name + " on " + s.component
	default:
		details = cmp.Or(s.name, s.component)
	}
	if len(s.with) > 0 {
		details += " with " + strings.Join(s.with, ", ")
	}
	if len(s.reads) > 0 {
		details += " reading " + strings.Join(s.reads, ", ")
	}
	return strings.Join(strings.Fields(string(s.kind)+" "+details), " ")
}

// text returns the field behind a key of the schema file that holds a string.
func (s *Step) text(key string) *string {
	return map[string]*string{"component": &s.component, "field": &s.field, "from": &s.from, "to": &s.to, "program": &s.program, "name": &s.name}[key]
}

// list is text for the keys that hold a list of names.
func (s *Step) list(key string) *[]string {
	return map[string]*[]string{"with": &s.with, "reads": &s.reads}[key]
}

func (s *Step) onEntity() bool { return s.kind == entityJQ || s.kind == entityGo || s.spawns() }
func (s *Step) spawns() bool   { return s.kind == spawnJQ || s.kind == spawnGo }
func (s *Step) renames() bool  { return s.kind == renameIDs || s.kind == renameIDsGo }
func (s *Step) onWorld() bool  { return s.kind == worldJQ || s.kind == worldGo }

// prepare validates the step and works out what running it needs.
func (s *Step) prepare() (err error) {
	if err := s.validate(); err != nil {
		return err
	}
	s.subject = s.component
	switch s.kind {
	case renameComponent:
		s.subject = s.from
	case addComponent:
		s.subject = ""
	case renameField:
		s.quotedKey = quote(s.to)
	case defaultField:
		s.quotedKey = quote(s.field)
	case componentJQ, entityJQ, spawnJQ:
		s.compiled, err = jq.CompileStep(s.program, s.reads)
	case renameIDs, worldJQ:
		s.compiled, err = jq.Compile(s.program)
	}
	return err
}

func (s *Step) validate() error {
	keys, ok := stepKeys[s.kind]
	if !ok {
		return errors.New("the zero Step is not a step")
	}
	if s.err != nil {
		return fmt.Errorf("value: %w", s.err)
	}
	for _, key := range keys {
		text := s.text(key)
		if text == nil {
			continue
		}
		if *text == "" {
			return fmt.Errorf("%q is empty", key)
		}
		if key == "component" || key == "name" || s.kind == renameComponent {
			if err := ecs.CheckName(*text); err != nil {
				return fmt.Errorf("%s: %w", key, err)
			}
		}
	}
	for _, key := range []string{"with", "reads"} {
		for _, name := range *s.list(key) {
			if !slices.Contains(keys, key) {
				return errors.New("only jq, entity and spawn steps can read resources")
			}
			if err := ecs.CheckName(name); err != nil {
				return fmt.Errorf("%s: %w", key, err)
			}
		}
	}
	if s.from != "" && s.from == s.to {
		return fmt.Errorf("it renames %q to itself", s.from)
	}
	if s.kind == addComponent && (s.value == "" || s.value == "null") {
		return errors.New("the value is null, which means absent; a marker is {}")
	}
	return nil
}
