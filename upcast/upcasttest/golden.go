package upcasttest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/savefile"
	"github.com/worldstore/worldstore/upcast"
)

const (
	goldenSuffix = ".golden"
	maxShown     = 20 // differences listed for one save
)

// Options adjust [Golden], [Shapes] and their twins that return errors.
type Options struct {
	// Update writes the golden files instead of comparing with them. Tie it to a
	// flag, use it after adding a save or a version, and review the diff.
	Update bool
	// Check, if set, is given each upcast save. It is the place to load the state
	// into the game's own types.
	Check func(*ecs.State) error
}

// Golden fails the test if [Compare] returns an error.
func Golden(t testing.TB, schema *upcast.Schema, dir string, opts Options) {
	t.Helper()
	if err := Compare(t.Context(), schema, dir, opts); err != nil {
		t.Error(err)
	}
}

// Compare upcasts each save under dir to the schema's newest version, and compares
// it, as JSON, with the file of the same name plus ".golden". The error lists
// every save that fails, differs or lacks a golden file. A folder with no saves is
// an error too.
//
// A save is a file that [savefile.ReadSave] takes; one that states no version is in
// version 1. Hidden files and those ending in .md, .yaml or .yml are passed over.
func Compare(ctx context.Context, schema *upcast.Schema, dir string, opts Options) error {
	var results []error
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("read the saves in %s: %w", dir, err)
		}
		hidden := name != "." && strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if !hidden && !entry.IsDir() && !slices.Contains([]string{goldenSuffix, ".md", ".yaml", ".yml"}, filepath.Ext(name)) {
			results = append(results, compareSave(ctx, schema, filepath.ToSlash(filepath.Join(dir, name)), opts))
		}
		return nil
	})
	if err == nil && len(results) == 0 {
		return fmt.Errorf("there are no saves in %s", dir)
	}
	return errors.Join(append(results, err)...)
}

func compareSave(ctx context.Context, schema *upcast.Schema, path string, opts Options) error {
	save, err := read(ctx, path)
	if err != nil {
		return err
	}
	got, err := schema.State(ctx, save, schema.Version())
	if err == nil && opts.Check != nil {
		err = opts.Check(got.Clone())
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if opts.Update {
		return os.WriteFile(path+goldenSuffix, format(got), 0o644)
	}
	want, err := read(ctx, path+goldenSuffix)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s has no golden file; run once with Options.Update to write it", path)
	} else if err != nil {
		return err
	}
	changes := ecs.Diff(want, got)
	if len(changes) == 0 {
		return nil
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s, in version %d, differs from its golden file, of version %d:", path, got.Version, want.Version)
	for _, c := range changes[:min(len(changes), maxShown)] {
		subject := fmt.Sprintf("entity %q, component %q", c.Entity, c.Component)
		if c.Entity == "" {
			subject = fmt.Sprintf("resource %q", c.Component)
		}
		fmt.Fprintf(&text, "\n  %s: got %.300s, want %.300s", subject, cmp.Or(c.After, "nothing"), cmp.Or(c.Before, "nothing"))
	}
	if len(changes) > maxShown {
		fmt.Fprintf(&text, "\n  and %d more", len(changes)-maxShown)
	}
	return errors.New(text.String())
}

func read(ctx context.Context, path string) (*ecs.State, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	state, _, err := savefile.ReadSave(ctx, file, savefile.ReadOptions{Name: path})
	return state, err
}

// format writes a save with one component a line, so that its diffs are easy to review.
func format(state *ecs.State) []byte {
	block := func(lines []string, indent string) string {
		if len(lines) == 0 {
			return "{}"
		}
		return "{\n" + indent + "  " + strings.Join(lines, ",\n"+indent+"  ") + "\n" + indent + "}"
	}
	components := func(id, indent string) string {
		var lines []string
		for _, c := range state.Components(id) {
			lines = append(lines, jsontext.Quote(c.Name)+": "+string(c.Value))
		}
		return block(lines, indent)
	}
	var entities []string
	for _, id := range state.IDs() {
		entities = append(entities, jsontext.Quote(id)+": "+components(id, "    "))
	}
	return []byte(block([]string{
		fmt.Sprint(`"tick": `, state.Tick),
		fmt.Sprint(`"version": `, state.Version),
		`"entities": ` + block(entities, "  "),
		`"resources": ` + components("", "  "),
	}, "") + "\n")
}
