package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/internal/base/charset"
	"github.com/worldstore/worldstore/savefile"
)

// input is a FILE argument, with the flags that say how to read it.
type input struct {
	options savefile.ReadOptions

	jqFile, delimiter, decimal, timeZone string
	components                           []string

	source io.Reader
	size   int64 // 0 if unknown
	read   atomic.Int64
}

// inputFlags adds the flags, and opens the file that is cmd's second argument.
func (a *app) inputFlags(cmd *cobra.Command) *input {
	in, f := &input{}, cmd.Flags()
	o := &in.options
	f.IntVar(&o.DataVersion, "data-version", 0, "lines that state no version are in version `N`")
	f.StringVar(&o.JQ, "jq", "", "turn foreign JSON into lines with this jq `PROGRAM`")
	f.StringVar(&in.jqFile, "jq-file", "", "the same, with the program in a `FILE`")
	exclusive(cmd, "jq", "jq-file")
	f.StringVar(&o.Encoding, "encoding", "", "the `NAME` of an encoding other than Unicode, such as windows-1252")
	f.StringVar(&in.timeZone, "time-zone", "", "the `ZONE` of times that state none, such as Europe/Berlin")
	f.StringVar(&o.DateOrder, "date-order", "", "the `ORDER` of dates such as 01/02/2026: dmy or mdy")
	f.BoolVar(&o.NullAsMarker, "null-as-marker", false, "in a frame, a null component is the marker {}")
	f.Int64Var(&o.TickOffset, "tick-offset", 0, "add `N` to every tick")
	f.StringSliceVar(&o.CSV.Columns, "columns", nil, "CSV: the `NAMES` of the columns of a file with no header, as tick,id,x")
	f.StringVar(&o.CSV.TickColumn, "tick-column", "", "CSV: the `COLUMN` of the tick (default: tick or frame)")
	f.StringVar(&o.CSV.EntityColumn, "entity-column", "", "CSV: the `COLUMN` of the entity (default: entity or id)")
	f.StringVar(&o.CSV.TimeColumn, "time-column", "", "CSV: the `COLUMN` of the commit's time")
	f.Float64Var(&o.CSV.TickRate, "tick-rate", 0, "CSV: the tick column holds seconds, at `HZ` ticks a second")
	f.BoolVar(&o.CSV.Sparse, "sparse", false, "CSV: the rows of a tick are only its changes")
	f.StringArrayVar(&in.components, "component", nil, "CSV: group columns, as `NAME=x,y` (repeatable)")
	f.StringArrayVar(&o.CSV.Text, "text", nil, "CSV: keep this `COLUMN` as text (repeatable)")
	f.StringArrayVar(&o.CSV.JSON, "json-column", nil, "CSV: the cells of this `COLUMN` are JSON, such as [1.5, 2] (repeatable)")
	f.StringArrayVar(&o.CSV.Missing, "missing", nil, "CSV: a cell with this `TEXT` is absent, such as NA (repeatable)")
	f.StringVar(&in.delimiter, "delimiter", "", "CSV: the `CHAR` between cells, or tab or space (default: detected)")
	f.StringVar(&in.decimal, "decimal", "", "CSV: the decimal `CHAR`, . or , (default: detected)")
	beforeRun(cmd, func(args []string) error {
		if err := in.parse(cmd); err != nil {
			return usageError{err}
		}
		return in.open(a, args[1])
	})
	return in
}

// parse turns the flags that are text into options.
func (in *input) parse(cmd *cobra.Command) (err error) {
	o := &in.options
	if cmd.Flags().Changed("data-version") && o.DataVersion < 1 {
		return errors.New("--data-version must be 1 or more")
	}
	if cmd.Flags().Changed("tick-rate") && !(o.CSV.TickRate > 0) {
		return errors.New("--tick-rate must be more than 0")
	}
	if in.timeZone != "" {
		if o.TimeZone, err = time.LoadLocation(in.timeZone); err != nil {
			return fmt.Errorf("--time-zone: %w", err)
		}
	}
	if o.CSV.Delimiter, err = character("--delimiter", in.delimiter); err != nil {
		return err
	}
	if o.CSV.Decimal, err = character("--decimal", in.decimal); err != nil {
		return err
	}
	for _, group := range in.components {
		name, columns, _ := strings.Cut(group, "=")
		if name = strings.TrimSpace(name); name == "" || strings.TrimSpace(columns) == "" {
			return fmt.Errorf("--component %q: write it as NAME=COLUMN,COLUMN", group)
		}
		if o.CSV.Components == nil {
			o.CSV.Components = map[string][]string{}
		}
		for column := range strings.SplitSeq(columns, ",") {
			o.CSV.Components[name] = append(o.CSV.Components[name], strings.TrimSpace(column))
		}
	}
	return nil
}

func character(flag, text string) (rune, error) {
	named := map[string]rune{"": 0, "tab": '\t', `\t`: '\t', "space": ' ', "comma": ',', "semicolon": ';'}
	if r, ok := named[strings.ToLower(text)]; ok {
		return r, nil
	}
	if r, size := utf8.DecodeRuneInString(text); size == len(text) {
		return r, nil
	}
	return 0, fmt.Errorf("%s takes one character, not %q", flag, text)
}

// open opens the file at path, or standard input for "-". It is closed when the run ends.
func (in *input) open(a *app, path string) error {
	in.options.Notice = func(message string) { a.notice("%s", message) }
	if in.jqFile != "" {
		program, err := os.ReadFile(in.jqFile)
		if err != nil {
			return err
		}
		if program, err = charset.Decode(program); err != nil {
			return fmt.Errorf("%s: %w", in.jqFile, err)
		}
		if in.options.JQ = string(program); in.options.JQ == "" {
			return fmt.Errorf("%s: the jq program is empty", in.jqFile)
		}
	}
	if path == "-" {
		in.source, in.options.Name = a.in, "standard input"
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	a.closers = append(a.closers, func() { _ = file.Close() }) // it was only read
	in.source, in.options.Name = file, path
	if stat, err := file.Stat(); err == nil && stat.IsDir() {
		return fmt.Errorf("%s is a folder, not a file", path)
	} else if err == nil && stat.Mode().IsRegular() {
		in.size = stat.Size()
	}
	return nil
}

func (in *input) Read(p []byte) (int, error) {
	n, err := in.source.Read(p)
	in.read.Add(int64(n))
	return n, err
}
