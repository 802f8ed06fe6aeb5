package table

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/worldstore/worldstore/savefile/internal/source"
	"github.com/worldstore/worldstore/savefile/internal/spelling"
)

const (
	// sampleBytes is how far into a file the header and the first row must start.
	sampleBytes = 1 << 20
	// maxUnitRows allows for a row of units and a rule drawn under it.
	maxUnitRows     = 2
	usualDelimiters = ",;\t| "
)

// layout is where a table starts and how it is cut.
type layout struct {
	names      []string
	headerLine int64
	delimiter  byte
	// tick and id index the key columns.
	tick, id int
	// dataOffset is where the rows start: the first that is neither title nor units.
	dataOffset int
	// commented reports that the header was written as a comment.
	commented bool
	units     []int64
}

// findLayout looks for the header in the start of a file: the last line that
// names both key columns before a row that fits them.
func findLayout(sample string, opts *Options) (*layout, error) {
	delimiters := []byte(usualDelimiters)
	if opts.Delimiter != 0 {
		delimiters = []byte{opts.Delimiter}
	}
	if len(opts.Columns) > 0 {
		return givenLayout(sample, delimiters, opts)
	}
	// Spaces come last, since they make a header of a title like "Positions by frame and id".
	for _, tried := range [][]byte{delimiters[:len(delimiters)-1], delimiters} {
		if header := scanSample(sample, tried, opts); header != nil {
			return header, nil
		}
	}
	return nil, missingHeader(sample, delimiters, opts)
}

// givenLayout finds the first row of a table whose columns opts names.
func givenLayout(sample string, delimiters []byte, opts *Options) (*layout, error) {
	l := &layout{names: make([]string, len(opts.Columns))}
	for i, name := range opts.Columns {
		l.names[i] = trim(name)
	}
	l.tick, l.id = findColumn(l.names, opts.tickNames()...), findColumn(l.names, opts.entityNames()...)
	if l.tick < 0 || l.id < 0 {
		return nil, missingKeys(0, l.names, opts)
	}
	for number, n := int64(1), 0; l.dataOffset < len(sample); number, l.dataOffset = number+1, l.dataOffset+n {
		var line string
		line, n = cutLine(sample[l.dataOffset:])
		_, isComment := cutComment(line)
		var numbers []string // the longest reading of the line that holds a number
		for _, l.delimiter = range delimiters {
			cells, _, _ := split(nil, sample[l.dataOffset:], l.delimiter)
			if len(cells) >= len(l.names) && blank(cells[len(l.names):]) && l.hasKeys(cells) && (!isComment || l.isRow(line)) {
				return l, nil
			}
			if slices.ContainsFunc(cells, isNumber) && len(cells) > len(numbers) {
				numbers = cells
			}
		}
		if numbers != nil && !isComment {
			return nil, source.Errorf(number, "--columns names %d columns, with the tick in column %d, but the first row holds %s",
				len(l.names), l.tick+1, source.QuoteAll(numbers, ", "))
		}
		if trim(line) != "" {
			opts.notify("skipped line %d, which is not a row", number)
		}
	}
	return nil, source.Errorf(0, "the table has no rows")
}

// origin says where the columns' names came from.
func (l *layout) origin() string {
	if l.headerLine == 0 {
		return "--columns"
	}
	return fmt.Sprint("the header on line ", l.headerLine)
}

func scanSample(sample string, delimiters []byte, opts *Options) *layout {
	var (
		header     *layout
		misfit     bool // a line below the header is neither a row nor units, so reading starts there and fails
		titles     []int64
		cells      []string
		lineNumber int64 = 1
	)
	for offset, n := 0, 0; offset < len(sample); offset += n {
		lineNumber += source.CountLines(sample[offset-n : offset])
		rest := sample[offset:]
		var line string
		line, n = cutLine(rest)
		if strings.Trim(trim(line), ",;|\" \t") == "" {
			continue
		}
		comment, isComment := cutComment(line)
		if header != nil && (!isComment || header.isRow(line)) && header.fit(rest, delimiters) {
			if !misfit {
				header.dataOffset = offset
			}
			header.announce(titles, opts)
			return header
		}
		titles = append(titles, lineNumber)
		if isComment {
			if header == nil || header.commented {
				if found, _ := findHeader(comment, delimiters, opts); found != nil {
					header, misfit = found, false
					header.commented, header.headerLine, header.dataOffset = true, lineNumber, offset+n
				}
			}
			continue
		}
		if found, length := findHeader(rest, delimiters, opts); found != nil {
			header, misfit, n = found, false, length
			header.headerLine, header.dataOffset = lineNumber, offset+n
			continue
		}
		if header != nil && !misfit {
			if cells, n, _ = split(cells[:0], rest, header.delimiter); len(header.units) < maxUnitRows && header.isUnits(cells) {
				header.units, header.dataOffset = append(header.units, lineNumber), offset+n
			} else {
				misfit = true
			}
		}
	}
	return header
}

// cutComment returns what follows the # of a comment, which a spreadsheet may have quoted.
func cutComment(line string) (comment string, ok bool) {
	line = trim(line)
	if strings.HasPrefix(line, `"#`) {
		return `"` + strings.TrimLeft(line[1:], "# "), true
	}
	return strings.TrimLeft(line, "# "), strings.HasPrefix(line, "#")
}

// findHeader returns the layout of the record at the front of text, and its
// length, if it names both key columns.
func findHeader(text string, delimiters []byte, opts *Options) (*layout, int) {
	for _, delimiter := range delimiters {
		names, n, open := split(nil, text, delimiter)
		if open {
			continue
		}
		tick, entity := findColumn(names, opts.tickNames()...), findColumn(names, opts.entityNames()...)
		if tick >= 0 && entity >= 0 {
			for i, name := range names {
				names[i] = strings.Clone(trim(name))
			}
			return &layout{names: names, delimiter: delimiter, tick: tick, id: entity}, n
		}
	}
	return nil, 0
}

// findColumn returns the index of the first wanted name that is among names, or -1.
func findColumn(names []string, wanted ...string) int {
	for _, want := range wanted {
		if i := slices.Index(names, want); i >= 0 {
			return i
		}
		folded := fold(want)
		if i := slices.IndexFunc(names, func(name string) bool { return len(name) <= 4*len(want)+16 && fold(name) == folded }); i >= 0 {
			return i
		}
	}
	return -1
}

// fold removes what differs between Frame ID, frame_id and frameId.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// rowName matches the number that R's write.table puts before each row, and leaves out of the header.
var rowName = regexp.MustCompile(`^"\d+" `)

// fit reports whether text starts with a row of this table. The rows below a
// commented header may use another delimiter, which fit adopts.
func (l *layout) fit(text string, delimiters []byte) bool {
	if !l.commented {
		cells, _, _ := split(nil, text, l.delimiter)
		if l.delimiter == ' ' && len(cells) == len(l.names)+1 && rowName.MatchString(text) && l.hasKeys(cells[1:]) {
			l.names, l.tick, l.id = slices.Insert(l.names, 0, ""), l.tick+1, l.id+1
		}
		return l.hasKeys(cells) && (l.delimiter != ' ' || len(cells) == len(l.names))
	}
	if cells, _, _ := split(nil, text, l.delimiter); l.isShortRow(cells) {
		return true
	}
	if len(delimiters) > 1 {
		delimiters = append([]byte{l.delimiter}, usualDelimiters...)
	}
	for _, delimiter := range delimiters {
		cells, _, _ := split(nil, text, delimiter)
		if len(cells) == len(l.names) && l.hasKeys(cells) {
			// Tabs keep empty cells, which runs of white space would lose.
			if tabbed, _, _ := split(nil, text, '\t'); delimiter == ' ' && len(delimiters) > 1 && slices.Equal(tabbed, cells) {
				delimiter = '\t'
			}
			l.delimiter = delimiter
			return true
		}
	}
	return false
}

func (l *layout) hasKeys(cells []string) bool {
	if len(cells) <= max(l.tick, l.id) {
		return false
	}
	tick := strings.TrimLeft(cells[l.tick], "+-., ")
	return tick != "" && tick[0]-'0' <= 9 && strings.Count(tick, " ") <= 2
}

// isRow tells a row whose first cell is like #12 from a comment.
func (l *layout) isRow(line string) bool {
	cells, _, _ := split(nil, line, l.delimiter)
	fits := len(cells) == len(l.names) && l.hasKeys(cells) || l.isShortRow(cells)
	return fits && cells[0] != "#" && !strings.HasPrefix(cells[0], "# ")
}

// mayEndAfter reports whether a row may leave off its cells after so many. In
// aligned columns any of them might be the missing one.
func (l *layout) mayEndAfter(cells int) bool {
	return l.delimiter != ' ' && cells > max(l.tick, l.id)
}

// isShortRow tells a row that leaves off its last cells from prose that happens to hold the delimiter.
func (l *layout) isShortRow(cells []string) bool {
	return len(cells) < len(l.names) && l.mayEndAfter(len(cells)) && l.hasKeys(cells) && !strings.Contains(cells[l.tick], " ")
}

// isUnits tells a row of units from a first row with a bad tick, which must not be skipped.
func (l *layout) isUnits(cells []string) bool {
	if len(cells) > max(l.tick, l.id) && cells[l.tick] == "" && strings.ContainsFunc(cells[l.id], unicode.IsLetter) {
		return false
	}
	return !slices.ContainsFunc(cells, isNumber)
}

func isNumber(cell string) bool {
	_, _, point := spelling.Number(spelling.Unpad(cell), '.')
	_, _, comma := spelling.Number(cell, ',')
	return point || comma
}

// announce says what was skipped. titles lists every line that was not blank before the first row.
func (l *layout) announce(titles []int64, opts *Options) {
	switch above := titles[:slices.Index(titles, l.headerLine)]; len(above) {
	case 0:
	case 1:
		opts.notify("skipped line %d, a title or comment above the header", above[0])
	default:
		opts.notify("skipped lines %d to %d, titles or comments above the header", above[0], above[len(above)-1])
	}
	if l.commented {
		opts.notify("the comment on line %d is the header", l.headerLine)
	}
	if isNumber(l.names[l.tick]) {
		opts.notify("line %d is read as the header, though it holds numbers; if it is a row, name the columns with --columns instead", l.headerLine)
	}
	for _, line := range l.units {
		opts.notify("skipped line %d, a row of units", line)
	}
	for _, key := range []struct {
		chosen int
		names  []string
		flag   string
	}{{l.tick, opts.tickNames(), "tick"}, {l.id, opts.entityNames(), "entity"}} {
		if other := findColumn(l.names, key.names[1:]...); other >= 0 && other != key.chosen {
			opts.notify("column %q is the %s, not %q (--%[2]s-column chooses)", l.names[key.chosen], key.flag, l.names[other])
		}
	}
}

// missingHeader explains which key is missing from the line that looks most like a header.
func missingHeader(sample string, delimiters []byte, opts *Options) error {
	var best []string
	var bestLine int64
	bestScore := 0
	for number, rest := int64(1), sample; rest != "" && number <= 100; number++ {
		line, n := cutLine(rest)
		rest = rest[n:]
		if !utf8.ValidString(line) && rest != "" {
			return source.NotUTF8(number)
		}
		if strings.Contains(line, `{"tick":`) {
			return source.Errorf(1, "the text does not start with JSON, though line %d looks like a recording; remove what comes before its brace", number)
		}
		line, _ = cutComment(line)
		for _, delimiter := range delimiters {
			cells, _, _ := split(nil, line, delimiter)
			if blank(cells) {
				continue
			}
			score := 1
			if len(cells) > 1 && delimiter != ' ' {
				score += min(len(cells), 3)
			}
			if findColumn(cells, opts.tickNames()...) >= 0 || findColumn(cells, opts.entityNames()...) >= 0 {
				score += 3
			}
			if score > bestScore {
				best, bestLine, bestScore = cells, number, score
			}
		}
	}
	const advice = "name its columns in order, as in --columns tick,id,x,y"
	tick, entity := findColumn(best, opts.tickNames()...), findColumn(best, opts.entityNames()...)
	switch {
	case len(best) < 2 || tick >= 0 && entity >= 0:
		return source.Errorf(bestLine, "the text is neither JSON nor a table whose header has a tick and an entity column; if it is a table with no header, %s", advice)
	case tick < 0 && entity < 0 && slices.ContainsFunc(best, isNumber):
		return source.Errorf(bestLine, "the table seems to have no header, as it starts with %s; %s", source.QuoteAll(best, ", "), advice)
	}
	return missingKeys(bestLine, best, opts)
}

func missingKeys(line int64, names []string, opts *Options) error {
	var lacks, flags []string
	if findColumn(names, opts.tickNames()...) < 0 {
		lacks, flags = append(lacks, "no tick column ("+source.QuoteAll(opts.tickNames(), " or ")+")"), append(flags, "--tick-column")
	}
	if findColumn(names, opts.entityNames()...) < 0 {
		lacks, flags = append(lacks, "no entity column ("+source.QuoteAll(opts.entityNames(), " or ")+")"), append(flags, "--entity-column")
	}
	return source.Errorf(line, "the table has %s among %s; choose with %s",
		strings.Join(lacks, " and "), source.QuoteAll(names, ", "), strings.Join(flags, " and "))
}
