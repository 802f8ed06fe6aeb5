package table

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/savefile/internal/extsort"
	"github.com/worldstore/worldstore/savefile/internal/source"
	"github.com/worldstore/worldstore/savefile/internal/spelling"
)

// row is a record of the sorter, decoded. In bytes it is the tick, the length of
// the id, the id and the line, all in sorting order, then each cell after its length.
type row struct {
	tick  ecs.Tick
	id    string
	line  int64
	cells []string
}

// decodeCells reads the line number and the cells, which are all that the spool holds.
func (r *row) decodeCells(record []byte) {
	r.line, r.cells = int64(binary.BigEndian.Uint64(record)), r.cells[:0]
	text := string(record)
	for at := 8; at < len(record); {
		length, n := binary.Uvarint(record[at:])
		at += n + int(length)
		r.cells = append(r.cells, text[at-int(length):at])
	}
}

// sort reads the keys of each spooled row, now that their columns are understood.
func (t *Table) sort(ctx context.Context, spool *extsort.Sorter) error {
	rate, _ := new(big.Rat).SetString(strconv.FormatFloat(t.opts.TickRate, 'g', -1, 64))
	var r row
	var key []byte
	var lastTick string
	for record, err := range spool.All() {
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		r.decodeCells(record)
		if cell := trim(r.cells[t.tick]); cell == "" || cell != lastTick {
			if r.tick, err = t.parseTick(cell, rate); err != nil {
				return source.Errorf(r.line, "tick column %q: %w", t.names[t.tick], spelling.AdviseOffset(err))
			}
			lastTick = cell
		}
		if r.id, err = t.parseID(r.cells); err != nil {
			return source.Errorf(r.line, "entity column %q: %w", t.names[t.id], err)
		}
		key = binary.BigEndian.AppendUint64(key[:0], uint64(r.tick))
		key = append(binary.BigEndian.AppendUint16(key, uint16(len(r.id))), r.id...)
		key = append(key, record...)
		if err := t.sorted.Add(key); err != nil {
			return err
		}
	}
	return nil
}

func (t *Table) parseTick(cell string, rate *big.Rat) (ecs.Tick, error) {
	if cell == "" {
		return 0, errors.New("the cell is empty")
	}
	number, ok := t.columns[t.tick].keyNumber(cell)
	if rate.Sign() == 0 {
		if !ok && strings.Contains(cell, ":") {
			return 0, fmt.Errorf("%.40q is not a number; if the column holds times, give the ticks per second with --tick-rate", cell)
		}
		if !ok {
			return 0, fmt.Errorf("%.40q is not a number", cell)
		}
		tick, err := spelling.Count(number, t.opts.TickOffset)
		if errors.Is(err, spelling.ErrFraction) {
			err = fmt.Errorf("%w; if the column holds seconds, give the ticks per second with --tick-rate", err)
		}
		return ecs.Tick(tick), err
	}
	if !ok {
		var err error
		if number, err = t.opts.Times.Seconds(cell); err != nil {
			return 0, err
		}
	}
	tick, err := spelling.Scale(number, rate, t.opts.TickOffset)
	return ecs.Tick(tick), err
}

// keyNumber reads a cell of a key column. In a column with a bad cell, the good
// ones must still pass, so that the error names the right line.
func (c *column) keyNumber(cell string) (number string, ok bool) {
	marks := decimalMarks[:]
	if c.decimal != 0 {
		marks = []byte{c.decimal}
	}
	for _, mark := range marks {
		if number, grouped, ok := spelling.Number(spelling.Unpad(cell), mark); ok && (c.decimal != 0 || !grouped) {
			return number, true
		}
	}
	return "", false
}

// roundedID matches what a spreadsheet makes of a number of 12 digits or more.
var roundedID = regexp.MustCompile(`^\d[.,]\d{1,5}E\+(1[1-9]|[2-9]\d)$`)

// parseID returns "" for a row that holds only a tick, which stands for a tick with no entities.
func (t *Table) parseID(cells []string) (string, error) {
	id := trim(cells[t.id])
	if id == "" {
		for i, cell := range cells {
			if cell != "" && i != t.tick && i != t.time && i != t.id && t.names[i] != "" {
				return "", errors.New("the cell is empty")
			}
		}
		return "", nil
	}
	if t.wholeIDs {
		if strings.Contains(id, "E") && roundedID.MatchString(id) {
			return "", fmt.Errorf("%.40q is a long id that a spreadsheet has rounded; save the column as text, or keep it as it is with --text %s", id, t.names[t.id])
		}
		id, _ = wholeID(id)
	}
	return id, ecs.CheckName(id)
}

// rows yields the rows by tick and entity, reusing one row.
func (t *Table) rows(ctx context.Context) iter.Seq2[*row, error] {
	return func(yield func(*row, error) bool) {
		var r row
		for record, err := range t.sorted.All() {
			if err = errors.Join(err, ctx.Err()); err != nil {
				yield(nil, err)
				return
			}
			idEnd := 10 + int(binary.BigEndian.Uint16(record[8:]))
			r.tick, r.id = ecs.Tick(binary.BigEndian.Uint64(record)), string(record[10:idEnd])
			r.decodeCells(record[idEnd:])
			if !yield(&r, nil) {
				return
			}
		}
	}
}

// check finds the faults that show only in order, so that a bad table gives no line at all.
func (t *Table) check(ctx context.Context) error {
	last := row{tick: -1}
	var lastTick string
	var clock tickClock
	for r, err := range t.rows(ctx) {
		if err != nil {
			return err
		}
		if r.tick == last.tick && r.id == last.id && r.id != "" {
			var advice string
			if t.opts.TickRate != 0 && lastTick != r.cells[t.tick] {
				advice = fmt.Sprintf("; %.40q and %.40q round to the same tick, so raise --tick-rate", lastTick, r.cells[t.tick])
			}
			return source.Errorf(r.line, "entity %q has two rows for tick %d, on line %d and line %d%s", r.id, r.tick, last.line, r.line, advice)
		}
		if _, err := clock.read(t, r); err != nil {
			return err
		}
		last, lastTick = *r, r.cells[t.tick]
	}
	if last.tick < 0 {
		return source.Errorf(t.headerLine, "the table has a header but no rows")
	}
	return nil
}

// tickClock finds the time of each tick: the latest among its rows.
type tickClock struct {
	tick   ecs.Tick
	cell   string
	latest time.Time
}

func (c *tickClock) read(t *Table, r *row) (time.Time, error) {
	if r.tick != c.tick {
		*c = tickClock{tick: r.tick}
	}
	if t.time < 0 || r.cells[t.time] == "" || r.cells[t.time] == c.cell {
		return c.latest, nil
	}
	c.cell = r.cells[t.time]
	text := trim(c.cell)
	if number, ok := t.columns[t.time].keyNumber(text); ok {
		text = number
	}
	at, err := t.opts.Times.Parse(text)
	if err != nil {
		return time.Time{}, source.Errorf(r.line, "time column %q: %w", t.names[t.time], err)
	}
	if at.After(c.latest) {
		c.latest = at
	}
	return c.latest, nil
}

// Each calls yield with every tick in order and the first of its lines in the
// file, until yield returns false.
func (t *Table) Each(ctx context.Context, yield func(line ecs.Line, at int64) bool) error {
	var (
		line     ecs.Line
		at       int64
		clock    tickClock
		value    []byte
		entities int
		noticed  bool
	)
	for r, err := range t.rows(ctx) {
		if err != nil {
			return err
		}
		if at == 0 || r.tick != line.Tick {
			if at != 0 && !yield(line, at) {
				return nil
			}
			line, at = ecs.Line{Commit: ecs.Commit{Tick: r.tick}}, r.line
			if !t.opts.Sparse {
				line.Frame = ecs.NewState(entities)
				line.Frame.Tick, entities = r.tick, 0
			}
		}
		at, entities = min(at, r.line), entities+1
		if line.Time, err = clock.read(t, r); err != nil {
			return err
		}
		if r.id == "" {
			continue
		}
		components := make([]ecs.Component, 0, len(t.entity.fields))
		for _, component := range t.entity.fields {
			var gaps bool
			if value, gaps = component.appendJSON(value[:0], t.columns, r.cells); len(value) == 0 {
				continue
			}
			if len(value) > ecs.MaxValueBytes {
				return source.Errorf(r.line, "component %q is larger than the limit of %d MiB", component.name, ecs.MaxValueBytes>>20)
			}
			if gaps && t.opts.Sparse && !noticed {
				noticed = true
				t.opts.notify("line %d leaves a field of %q empty; a row replaces the whole component, so that field is removed", r.line, component.name)
			}
			components = append(components, ecs.Component{Name: component.name, Value: ecs.Value(value)})
		}
		if line.Frame != nil {
			line.Frame.SetComponents(r.id, components)
			continue
		}
		for _, c := range components {
			line.Events = append(line.Events, ecs.Event{Entity: r.id, Component: c.Name, Data: c.Value})
		}
	}
	yield(line, at)
	return nil
}
