package cli

import (
	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/savefile"
)

func left(title string) display.Column { return display.Column{Title: title} }

func right(title string) display.Column { return display.Column{Title: title, Right: true} }

// emitAll prints a line of --json output for each item.
func emitAll[Item, Shape any](a *app, items []Item, convert func(Item) Shape) error {
	for _, item := range items {
		if err := a.emit(convert(item)); err != nil {
			return err
		}
	}
	return nil
}

// printList prints what a query found: as --json output, as a table with a row for each item, or else the notice none.
func printList[Item, Shape any](a *app, items []Item, err error, shape func(Item) Shape, none string, row func(Item) []string, columns ...display.Column) error {
	switch {
	case err != nil:
		return err
	case a.json:
		return emitAll(a, items, shape)
	case len(items) == 0:
		a.notice("%s", none)
	}
	table := a.out.Table(columns...)
	defer table.Flush()
	for _, item := range items {
		table.Add(row(item)...)
	}
	return nil
}

// emitLine prints a recording line as --json output.
func (a *app) emitLine(line ecs.Line) error {
	_, err := display.JSONWriter(a.out).Write(append(savefile.AppendLine(nil, line), '\n'))
	return err
}

// printValues prints a state with a row for each value, resources first.
func (a *app) printValues(table *display.Table, state *ecs.State) error {
	defer table.Flush()
	for _, id := range append([]string{""}, state.IDs()...) {
		for _, c := range state.Components(id) {
			if err := table.Row(display.Entity(id), c.Name, string(c.Value)); err != nil {
				return err
			}
		}
	}
	return nil
}

// shown is an event's data for people.
func shown(data ecs.Value) string {
	if data == "" {
		return "(removed)"
	}
	return string(data)
}
