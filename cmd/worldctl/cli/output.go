package cli

import (
	"iter"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/savefile"
)

func left(title string) display.Column { return display.Column{Title: title} }

func right(title string) display.Column { return display.Column{Title: title, Right: true} }

// The columns that several commands have.
var (
	componentColumn = display.Column{Title: "COMPONENT", Style: display.Cyan}
	eventColumns    = []display.Column{left("ACTOR"), left("ENTITY"), componentColumn, left("VALUE")}
)

func eventRow(e ecs.Event) []string {
	return []string{e.Actor, display.Entity(e.Entity), e.Component, shown(e.Data)}
}

// printRows prints what a query yields: as --json output, as a table with a row for each item, or else the notice none.
func printRows[Item, Shape any](a *app, items iter.Seq2[Item, error], shape func(Item) Shape, none string, row func(Item) []string, columns ...display.Column) error {
	table := a.out.Table(columns...)
	defer table.Flush()
	for item, err := range items {
		if err == nil && a.json {
			err = a.emit(shape(item))
		} else if err == nil {
			err = table.Row(row(item)...)
		}
		if err != nil {
			return err
		}
	}
	if !a.json && table.Len() == 0 {
		a.notice("%s", none)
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
