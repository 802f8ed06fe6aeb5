package table

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/savefile/internal/source"
)

// shape says how cells become a JSON value: it is one column, or an object of shapes.
type shape struct {
	name string
	// key is name as the start of an object member.
	key    []byte
	column int
	fields []*shape
	byName map[string]*shape
}

func newObject() *shape { return &shape{byName: map[string]*shape{}} }

// add places a column at a path below s. If the place is taken, it returns the column that has it.
func (s *shape) add(path []string, column int) (rival int, ok bool) {
	for i, name := range path {
		last := i == len(path)-1
		next, exists := s.byName[name]
		if exists && (last || next.byName == nil) {
			return next.column, false
		}
		if !exists {
			next = &shape{name: name, key: append(jsontext.AppendQuote(nil, name), ':'), column: column}
			if !last {
				next.byName = map[string]*shape{}
			}
			s.byName[name], s.fields = next, append(s.fields, next)
		}
		s = next
	}
	return 0, true
}

// appendJSON appends the value that a row gives this shape, which is nothing if
// its cells are all empty. gaps reports that any is.
func (s *shape) appendJSON(dst []byte, columns []*column, cells []string) (_ []byte, gaps bool) {
	if s.byName == nil {
		if cells[s.column] == "" {
			return dst, true
		}
		return columns[s.column].appendJSON(dst, cells[s.column]), false
	}
	opener := byte('{')
	for _, field := range s.fields {
		start := len(dst)
		var gap bool
		dst, gap = field.appendJSON(append(append(dst, opener), field.key...), columns, cells)
		if gaps = gaps || gap; len(dst) == start+1+len(field.key) {
			dst = dst[:start]
		} else {
			opener = ','
		}
	}
	if opener == ',' {
		dst = append(dst, '}')
	}
	return dst, gaps
}

// entityShape maps a header to components, sorted by name. The columns in used,
// and those that opts groups, do not become components of their own.
func entityShape(names []string, used map[int]bool, opts *Options) (*shape, error) {
	root := newObject()
	place := func(path []string, column int) error {
		if err := ecs.CheckName(path[0]); err != nil {
			return fmt.Errorf("column %d: %w", column+1, err)
		}
		if len(path) > ecs.MaxDepth {
			return fmt.Errorf("column %d nests more than %d levels deep", column+1, ecs.MaxDepth)
		}
		if rival, ok := root.add(path, column); !ok {
			return fmt.Errorf("columns %d (%q) and %d (%q) both set %q; rename one", rival+1, names[rival], column+1, names[column], strings.Join(path, "."))
		}
		return nil
	}
	for _, component := range slices.Sorted(maps.Keys(opts.Components)) {
		for _, field := range opts.Components[component] {
			i, err := requireColumn(names, trim(field), "--component "+component)
			if err != nil {
				return nil, err
			}
			if err := place([]string{component, trim(field)}, i); err != nil {
				return nil, err
			}
			used[i] = true
		}
	}
	for i, name := range names {
		if name == "" || used[i] {
			continue
		}
		for rival := range used {
			if names[rival] == name {
				return nil, fmt.Errorf("columns %d and %d are both named %q; rename one", min(i, rival)+1, max(i, rival)+1, name)
			}
		}
		if err := place(pathOf(name), i); err != nil {
			return nil, err
		}
	}
	if len(root.fields) == 0 {
		return nil, fmt.Errorf("the table has only its key columns, so there is nothing to record; --component Name=%s would keep the ids", names[len(names)-1])
	}
	slices.SortFunc(root.fields, func(a, b *shape) int { return strings.Compare(a.name, b.name) })
	return root, nil
}

func requireColumn(names []string, name, flag string) (int, error) {
	i := findColumn(names, name)
	if i < 0 {
		return 0, fmt.Errorf("%s names the column %q, but the columns are %s", flag, name, source.QuoteAll(names, ", "))
	}
	return i, nil
}

// pathOf cuts Position.x at its dots. Those in "No.", "dist. to goal" and "PM2.5" are punctuation.
func pathOf(name string) []string {
	path := strings.Split(name, ".")
	for i, part := range path {
		if part == "" || part != trim(part) || i == 1 && part[0]-'0' <= 9 && path[0][len(path[0])-1]-'0' <= 9 {
			return []string{name}
		}
	}
	return path
}
