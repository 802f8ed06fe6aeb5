package upcast

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/jq"
)

// Definition is a schema as written in Go. It mirrors a schema file.
type Definition struct {
	// Versions holds every version from 2 up to the newest, once each.
	Versions []Version
	// Refs says where entity ids sit in the newest version: for each component,
	// jq paths such as ".", ".target", ".slots[].item" or ".threat | keys[]".
	// ChildOf needs no entry.
	Refs map[string][]string
}

// Version is one version with the steps that lead to it from the one before.
type Version struct {
	Number int
	Steps  []Step
	// Refs, unless nil, says where ids sat in this version, for its steps that rename
	// ids. The default is the later refs, traced back through renamed components and fields.
	Refs map[string][]string

	line     int // in the schema file
	refLines map[string]int
}

// Schema is a game's versions and references. It is immutable, and so safe for
// concurrent use. A nil *Schema is version 1.
type Schema struct {
	version int
	steps   []Step // of all versions, in order
	refs    refPaths
	// versionRefs has the refs of each version that states its own or renames ids.
	versionRefs map[int]refPaths

	stored   bool // so faults that the first release let through are only warnings
	warnings []string
}

// New checks a definition and compiles it. It refuses a gap or a duplicate in
// the versions, and a step that could never run.
func New(definition Definition) (*Schema, error) {
	return new(Schema).define(definition, nil)
}

// define fills in a schema that is being made, and returns it unless that fails.
func (s *Schema) define(definition Definition, refLines map[string]int) (_ *Schema, err error) {
	s.version, s.versionRefs = 1, map[int]refPaths{}
	goSteps := map[string]bool{} // by name, whether one holds its function
	byNumber := func(a, b Version) int { return cmp.Compare(a.Number, b.Number) }
	for _, v := range slices.SortedStableFunc(slices.Values(definition.Versions), byNumber) {
		if err := s.addVersion(v, goSteps); err != nil {
			return nil, err
		}
	}
	if s.refs, err = s.compileRefs(definition.Refs, refLines); err != nil {
		return nil, err
	}
	s.traceRefs(1, func(step *Step, refs refPaths, atEnd refPaths) {
		if step.renames() {
			step.refs, s.versionRefs[step.version] = refs, atEnd
		}
	})
	return s, nil
}

func (s *Schema) addVersion(v Version, goSteps map[string]bool) (err error) {
	switch {
	case v.Number == 1 && len(v.Steps) == 0 && v.Refs == nil:
		return nil
	case v.Number <= 1:
		return invalidf(v.line, "version %d cannot have steps or be listed: version 1 is whatever was written first, and the steps after it lead to version 2", v.Number)
	case v.Number == s.version:
		return invalidf(v.line, "version %d is listed twice", v.Number)
	case v.Number > s.version+1:
		return invalidf(v.line, "version %d is missing: the schema jumps from %d to %d (a version that changes nothing has no steps)",
			s.version+1, s.version, v.Number)
	}
	s.version = v.Number
	if v.Refs != nil {
		if s.versionRefs[v.Number], err = s.compileRefs(v.Refs, v.refLines); err != nil {
			return err
		}
	}
	for i, step := range v.Steps {
		step.version, step.index = v.Number, i+1
		if err := step.prepare(); err != nil {
			fault := invalidf(step.line, "version %d, step %d (%s): %w", v.Number, i+1, step.kind, err)
			if !errors.Is(err, jq.ErrLimit) || s.tolerate(fault) != nil {
				return fault
			}
			step.err = err // for the values that need this step
		}
		if hasFunc, named := goSteps[step.name]; step.name != "" && named && (hasFunc || step.hasFunc()) {
			return invalidf(step.line, "version %d, step %d: two Go steps are named %q, and a stored schema tells them apart by name", v.Number, i+1, step.name)
		}
		s.steps, goSteps[step.name] = append(s.steps, step), step.hasFunc()
	}
	return nil
}

// tolerate returns a fault of a new schema. That of a stored one becomes a
// warning, since refusing it would lock everyone out of the world.
func (s *Schema) tolerate(fault error) error {
	if fault == nil || !s.stored {
		return fault
	}
	s.warnings = append(s.warnings, "the stored schema: "+strings.TrimPrefix(fault.Error(), "line 1: "))
	return nil
}

// Warnings lists the faults of a schema from [FromDocument] for which [Parse]
// would refuse it, such as a path in refs that names no place. For any schema
// it lists the paths that have run past their limits so far.
func (s *Schema) Warnings() []string {
	if s == nil {
		return nil
	}
	warnings := slices.Clone(s.warnings)
	for _, component := range s.RefComponents() {
		for _, path := range s.refs[component] {
			if path.stopped() {
				warnings = append(warnings, fmt.Sprintf("refs of %q: %.200q had to be stopped, so references were missed", component, path.text))
			}
		}
	}
	return warnings
}

// Version returns the newest version.
func (s *Schema) Version() int {
	if s == nil {
		return 1
	}
	return s.version
}

// between returns the steps that lead from one version to another.
func (s *Schema) between(from, to int) []Step {
	if s == nil {
		return nil
	}
	after := func(version int) int {
		return sort.Search(len(s.steps), func(i int) bool { return s.steps[i].version > version })
	}
	return s.steps[after(from):after(max(from, to))]
}

// plan is between for a caller's versions, which it checks. From may be 0 for 1.
func (s *Schema) plan(from, to int) ([]Step, error) {
	from = max(from, 1)
	switch {
	case from == to:
		return nil, nil
	case max(from, to) > s.Version():
		return nil, &VersionError{Data: max(from, to), Schema: s.Version()}
	case from > to:
		return nil, invalidf(0, "cannot go back from version %d to version %d: steps only lead forward", from, to)
	}
	return s.between(from, to), nil
}

// Until returns the schema as it stood at an earlier version. Its references
// are its own, or else traced back through the later renames. It returns s for the newest version
// or a later one.
func (s *Schema) Until(version int) *Schema {
	version = max(version, 1)
	if version >= s.Version() {
		return s
	}
	return &Schema{version: version, steps: s.between(1, version), refs: s.traceRefs(version, nil), versionRefs: s.versionRefs}
}

// Check reports whether s may write to a world whose head is in the given version
// and whose stored schema, perhaps nil, is stored. It fails with [ErrTooOld] if s
// does not know that version, and with [ErrRewritten] if s gives other steps for a
// version up to it. A caller that is making a deliberate correction ignores the
// latter. Versions that the world has not reached may change freely, and so may
// references, except those that an applied rename of ids has followed.
func (s *Schema) Check(stored *Schema, headVersion int) error {
	if headVersion > s.Version() {
		return &VersionError{Data: headVersion, Schema: s.Version()}
	}
	for version := 2; version <= min(headVersion, stored.Version()); version++ {
		was, now := stored.between(version-1, version), s.between(version-1, version)
		for i := range max(len(was), len(now)) {
			if before, after := stepAt(was, i), stepAt(now, i); !before.Equal(after) {
				return invalidf(0, "%w: step %d of version %d was %s and is now %s; put the change in a new version, "+
					"or say that it is a deliberate correction (--correction, or CorrectSchema in recorder.Config)",
					ErrRewritten, i+1, version, describe(before), describe(after))
			}
			if was[i].refs.document(true) != now[i].refs.document(true) {
				return invalidf(0, "%w: version %d renamed ids when the refs were others, and old ticks must be read as the head was upgraded; "+
					"give that version its own, refs: %s, or say that this is a deliberate correction (--correction, or CorrectSchema in recorder.Config)",
					ErrRewritten, version, stored.versionRefs[version].document(false))
			}
		}
	}
	return nil
}

func stepAt(steps []Step, i int) ecs.Value {
	if i >= len(steps) {
		return ""
	}
	return ecs.Value(steps[i].document(true))
}

func describe(step ecs.Value) string {
	return cmp.Or(abridge(string(step), 200), "absent")
}
