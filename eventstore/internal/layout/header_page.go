package layout

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/zeebo/xxh3"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/bitpack"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/layoutsql"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pages"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pgcopy"
)

// The columns of a header page. SQL reads those up to the kind. A field that
// follows from others is stored as its difference from that, which takes no room.
const (
	tickColumn        = iota
	timeColumn        // in microseconds since 1970
	maxTimeColumn     // less the time
	totalEventsColumn // as it is
	eventsColumn      // less the rise of the total within the page
	kindColumn        // the place in packedKinds
	previousColumn    // how far back it is
	epochColumn       // as it is, like the next two
	lastIDColumn
	sizeColumn
	totalSizeColumn // less the size, and the total before it within the page
	hashedColumn    // a bit each for the checksum and the digest, if the next column has it
	hashColumn      // those that are not 0, in two halves each; see emptyChecksum
	headerColumns
)

// packedKinds are the kinds that come in long runs. The others are marks, which stay rows so that an index finds them.
var packedKinds = []string{string(ecs.KindTick), string(ecs.KindThinned), string(ecs.KindInexact)}

// A page is closed at either of these. They bound what reading one header costs.
const (
	headerPageCommits = 512
	headerPageText    = 32 << 10
)

type storedHeaderPage = layoutsql.WorldstoreHeaderPage

// emptyChecksum returns the checksum of a commit that has no events, and otherwise 0. A page
// holds what a checksum differs from it by. The checksum of a commit with events is kept
// because working it out would make whoever resolves a position read a whole segment.
func emptyChecksum(h *Header) (checksum int64) {
	if h.Events == 0 {
		commit := h.Commit()
		checksum, _ = Measure(&commit)
	}
	return checksum
}

func headerPageSum(p *storedHeaderPage) int64 {
	var parts []byte
	for _, n := range [...]uint64{
		uint64(p.FromTick), uint64(p.ToTick), uint64(p.MaxTime.UnixMicro()), uint64(p.Commits), uint64(p.Version),
		xxh3.HashString(p.Inputs), xxh3.HashString(p.Meta), xxh3.Hash(p.Bits.Bytes),
	} {
		parts = binary.LittleEndian.AppendUint64(parts, n)
	}
	return int64(xxh3.Hash(parts))
}

// packHeaders makes a page of some sorted headers of one version.
func packHeaders(headers []Header) storedHeaderPage {
	var columns [headerColumns][]int64
	var inputs, meta []string
	before := &Header{TotalEvents: headers[0].TotalEvents}
	for i := range headers {
		h := &headers[i]
		var hashed int64
		for bit, hash := range [...]int64{h.Checksum ^ emptyChecksum(h), h.Digest} {
			if hash != 0 {
				hashed |= 1 << bit
				columns[hashColumn] = append(columns[hashColumn], int64(uint64(hash)>>32), int64(uint32(hash)))
			}
		}
		for column, n := range [...]int64{
			tickColumn: h.Tick, previousColumn: h.Tick - h.Previous,
			timeColumn: h.Time.UnixMicro(), maxTimeColumn: h.MaxTime.UnixMicro() - h.Time.UnixMicro(),
			totalEventsColumn: h.TotalEvents, eventsColumn: int64(h.Events) - (h.TotalEvents - before.TotalEvents),
			sizeColumn: h.Size, totalSizeColumn: h.TotalSize - h.Size - before.TotalSize,
			kindColumn: int64(slices.Index(packedKinds, string(h.Kind))), epochColumn: h.Epoch, lastIDColumn: h.LastID, hashedColumn: hashed,
		} {
			columns[column] = append(columns[column], n)
		}
		inputs, meta, before = append(inputs, string(h.Inputs)), append(meta, string(h.Meta)), h
	}
	var packer bitpack.Packer
	packer.Start(headerColumns)
	for column, values := range columns {
		packer.Quick = column == hashColumn
		packer.Add(values)
	}
	join := func(texts []string) string { return strings.TrimRight(strings.Join(texts, "\x1f"), "\x1f") }
	p := storedHeaderPage{
		World: before.Source, FromTick: headers[0].Tick, ToTick: before.Tick, Commits: int32(len(headers)), Version: before.Version,
		MaxTime: headers[0].MaxTime, Inputs: join(inputs), Meta: join(meta), Bits: pgtype.Bits{Bytes: packer.Bytes()},
	}
	p.Checksum = headerPageSum(&p)
	return p
}

// headerPage is a page that has been checked and taken apart. It keeps its buffers from one to the next.
type headerPage struct {
	storedHeaderPage
	columns      [headerColumns][]int64 // the total size is summed
	firstHash    []int                  // of each commit, in its column
	inputs, meta []string
}

func (p *headerPage) open(stored storedHeaderPage) error {
	p.storedHeaderPage = stored
	err := pages.ErrAltered
	if headerPageSum(&stored) == stored.Checksum {
		err = p.unpack()
	}
	if err != nil {
		return Damagef(p.FromTick, "%v in the packed commits %d to %d", err, p.FromTick, p.ToTick)
	}
	return nil
}

func (p *headerPage) unpack() (err error) {
	if p.Commits < 1 || p.Commits > headerPageCommits {
		return bitpack.ErrMalformed
	}
	c := &p.columns
	for column := range hashColumn {
		if c[column], err = bitpack.Unpack(c[column], p.Bits.Bytes, column, int(p.Commits)); err != nil {
			return err
		}
	}
	var total int64
	halves := 0
	p.firstHash = p.firstHash[:0]
	for i, tick := range c[tickColumn] {
		if uint64(c[kindColumn][i]) >= uint64(len(packedKinds)) || i > 0 && tick <= c[tickColumn][i-1] {
			return bitpack.ErrMalformed
		}
		total += c[sizeColumn][i] + c[totalSizeColumn][i]
		c[totalSizeColumn][i], p.firstHash = total, append(p.firstHash, halves)
		halves += 2 * bits.OnesCount64(uint64(c[hashedColumn][i]&3))
	}
	p.inputs, p.meta = strings.Split(p.Inputs, "\x1f"), strings.Split(p.Meta, "\x1f")
	c[hashColumn], err = bitpack.Unpack(c[hashColumn], p.Bits.Bytes, hashColumn, halves)
	return err
}

// upTo counts the commits at or before a tick.
func (p *headerPage) upTo(tick int64) int {
	return sort.Search(int(p.Commits), func(i int) bool { return p.columns[tickColumn][i] > tick })
}

func (p *headerPage) header(i int) Header {
	at := func(column int) int64 { return p.columns[column][i] }
	h := Header{
		Source: p.World, Version: p.Version, Tick: at(tickColumn), Previous: at(tickColumn) - at(previousColumn),
		Time: time.UnixMicro(at(timeColumn)).UTC(), MaxTime: time.UnixMicro(at(timeColumn) + at(maxTimeColumn)).UTC(),
		Events:      int32(at(eventsColumn) + at(totalEventsColumn) - p.columns[totalEventsColumn][max(i-1, 0)]),
		TotalEvents: at(totalEventsColumn), TotalSize: at(totalSizeColumn), Size: at(sizeColumn),
		Kind: ecs.Kind(packedKinds[at(kindColumn)]), Epoch: at(epochColumn), LastID: at(lastIDColumn),
	}
	if i < len(p.inputs) {
		h.Inputs = ecs.Value(p.inputs[i])
	}
	if i < len(p.meta) {
		h.Meta = ecs.Value(p.meta[i])
	}
	halves := p.columns[hashColumn][p.firstHash[i]:]
	for bit, hash := range [...]*int64{&h.Checksum, &h.Digest} {
		if at(hashedColumn)>>bit&1 != 0 {
			*hash, halves = halves[0]<<32|halves[1], halves[2:]
		}
	}
	h.Checksum ^= emptyChecksum(&h)
	return h
}

func (p *headerPage) headers() []Header {
	headers := make([]Header, p.Commits)
	for i := range headers {
		headers[i] = p.header(i)
	}
	return headers
}

// firstPageOf returns as many of some headers as one page holds.
func firstPageOf(headers []Header) []Header {
	text := 0
	for i := range headers {
		if i == headerPageCommits || text >= headerPageText || headers[i].Version != headers[0].Version {
			return headers[:i]
		}
		text += len(headers[i].Inputs) + len(headers[i].Meta)
	}
	return headers
}

// encodeHeaderPages encodes sorted headers as pages. Any that a page would not give
// back exactly to both Go and SQL, such as a damaged one, are encoded as rows.
func encodeHeaderPages(family int32, headers []Header) Encoded {
	var rows []Header
	var check headerPage
	t := pgcopy.New("worldstore.header_page (family, world, from_tick, to_tick, max_time, checksum, commits, version, inputs, meta, bits)", 16*len(headers))
	for len(headers) > 0 {
		some := firstPageOf(headers)
		headers = headers[len(some):]
		p := packHeaders(some)
		if check.open(p) != nil || !slices.Equal(check.headers(), some) || slices.ContainsFunc(some, needsCopy) {
			rows = append(rows, some...)
			continue
		}
		t.Add(family, p.World, p.FromTick, p.ToTick, p.MaxTime, p.Checksum, p.Commits, p.Version, p.Inputs, p.Meta, p.Bits.Bytes)
	}
	return append(EncodeHeaders(family, rows), t)
}

func needsCopy(h Header) bool {
	return pages.ForSQL(string(h.Inputs)) != "" || pages.ForSQL(string(h.Meta)) != ""
}
