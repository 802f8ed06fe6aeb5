package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/sqlquery"
	"github.com/worldstore/worldstore/internal/base/charset"
)

const maxQueryBytes = 16 << 20

func (a *app) sqlCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sql QUERY",
		Short: "Run a read-only SQL query",
		Long: `Run one read-only SQL query, or read it from standard input if QUERY is -.

  worldstore.worlds     name, first, head, version, parent, fork_tick
  worldstore.commits    world, tick, time, version, kind, inputs, meta
  worldstore.events     world, tick, seq, entity, component, data, actor, version
  worldstore.state_at(world, tick)               entity, component, data, version
  worldstore.history(world, entity)              as events
  worldstore.events_between(world, from, to)     as events
  worldstore.tick_at(world, time)                the tick

Values are as written. To query across versions, see the project command.`,
		Example: `worldctl sql "select actor, count(*) from worldstore.events where world = 'demo' group by 1"
worldctl sql --json "select * from worldstore.state_at('demo', 300)"
worldctl sql --csv - < report.sql > report.csv`,
	}
	csv := cmd.Flags().Bool("csv", false, "print CSV that is safe to open in a spreadsheet")
	raw := cmd.Flags().Bool("raw", false, "with --csv, leave text such as @bob as it is: for programs, not spreadsheets")
	exclusive(cmd, "csv", "json")
	refuse(cmd, "--raw needs --csv", func([]string) bool { return *raw && !*csv })
	cmd.RunE = a.withStore(func(ctx context.Context, args []string) error {
		query, err := a.readQuery(ctx, args[0])
		if err != nil {
			return err
		}
		switch {
		case a.json:
			return sqlquery.Run(ctx, a.store.Pool(), query, sqlquery.JSON(display.JSONWriter(a.out)))
		case *csv && a.out.Terminal():
			return sqlquery.Run(ctx, a.store.Pool(), query, sqlquery.CSV(a.out, *raw, display.Escape))
		case *csv:
			return sqlquery.Run(ctx, a.store.Pool(), query, sqlquery.CSV(a.out, *raw, func(cell string) string { return cell }))
		}
		return a.printQuery(ctx, query)
	})
	return cmd
}

// shieldComments keeps a query that opens with a comment from being read as a flag.
func shieldComments(args []string) {
	for i, arg := range args {
		if strings.HasPrefix(arg, "--") && strings.Contains(arg, "\n") && !strings.HasPrefix(arg, "--db=") {
			args[i] = " " + arg
		}
	}
}

func (a *app) readQuery(ctx context.Context, arg string) (string, error) {
	if arg != "-" {
		return arg, nil
	}
	var text []byte
	read := make(chan error, 1)
	go func() { // a read from a terminal cannot be cancelled, only left behind
		var err error
		text, err = io.ReadAll(io.LimitReader(a.in, maxQueryBytes+1))
		read <- err
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err := <-read:
		if err == nil && len(text) > maxQueryBytes {
			err = fmt.Errorf("the query is longer than %d MiB", maxQueryBytes>>20)
		}
		if err == nil {
			text, err = charset.Decode(text)
		}
		return string(text), err
	}
}

func (a *app) printQuery(ctx context.Context, query string) error {
	table := a.out.Table()
	err := sqlquery.Run(ctx, a.store.Pool(), query, func(columns []sqlquery.Column) (func([][]byte) error, error) {
		heading, row := make([]display.Column, len(columns)), make([]string, len(columns))
		for i, c := range columns {
			heading[i] = display.Column{Title: c.Name, Right: c.Numeric()}
		}
		table = a.out.Table(heading...)
		return func(cells [][]byte) error {
			for i, cell := range cells {
				row[i] = columns[i].Text(cell)
			}
			return table.Row(row...)
		}, nil
	})
	if table.Flush(); err == nil && table.Len() == 0 {
		a.notice("No rows.")
	}
	return err
}
