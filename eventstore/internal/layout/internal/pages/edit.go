package pages

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/bitpack"
)

// An edit stands for a text that is much like the one before it in a list. It is
//
//	{ U+001D bytes to keep U+001D bytes to drop U+001D text to add }
//
// and what is left of the earlier text after that is kept.
const editMark = blockMark

const (
	// leastEdited is the shortest text that is worth an edit.
	leastEdited = 256
	// anchorBytes is how much two texts must share to be taken as in step again.
	anchorBytes = 24
)

// joinEdited ends each text with a mark, and spells it as an edit where that is much shorter.
func joinEdited(texts []string) string {
	var e editor
	for i, text := range texts {
		start := len(e.out)
		if i > 0 && len(text) >= leastEdited {
			e.kept = 0
			e.compare(texts[i-1], text, 0)
		}
		if size := len(e.out) - start; size == 0 || size > len(text)/2 {
			e.out = append(e.out[:start], text...)
		}
		e.out = append(e.out, fieldMark)
	}
	return string(e.out)
}

type editor struct {
	out  []byte
	kept int // bytes since the last change
}

// compare appends the changes that turn before into after. It sets aside the
// ends that they share, and divides the rest at a stretch that both have at about the same place.
func (e *editor) compare(before, after string, depth int) {
	head := sharedStart(before, after)
	before, after, e.kept = before[head:], after[head:], e.kept+head
	tail := sharedEnd(before, after)
	before, after = before[:len(before)-tail], after[:len(after)-tail]
	if from, to, ok := findAnchor(before, after); ok && depth < 32 {
		e.compare(before[:from], after[:to], depth+1)
		e.compare(before[from:], after[to:], depth+1)
	} else if before != "" || after != "" {
		e.out = strconv.AppendInt(append(e.out, editMark), int64(e.kept), 10)
		e.out = strconv.AppendInt(append(e.out, editMark), int64(len(before)), 10)
		e.out, e.kept = append(append(e.out, editMark), after...), 0
	}
	e.kept += tail
}

// findAnchor returns places, each at the start of a character, from which two texts go on alike.
func findAnchor(before, after string) (from, to int, ok bool) {
	if min(len(before), len(after)) < 2*anchorBytes {
		return 0, 0, false
	}
	slack := max(len(before)-len(after), len(after)-len(before)) + 256
	for _, eighths := range [...]int{4, 3, 5, 2, 6} {
		for to = (len(after) - anchorBytes) * eighths / 8; to > 0 && !utf8.RuneStart(after[to]); {
			to--
		}
		// The anchor may be a phrase that every item has, so the place that goes on alike for longest wins.
		longest, anchor := 0, after[to:to+anchorBytes]
		at, end := min(max(0, to-slack), len(before)), min(len(before), to+slack+anchorBytes)
		for range 64 {
			found := strings.Index(before[at:end], anchor)
			if found < 0 {
				break
			}
			if length := sharedStart(before[at+found:], after[to:]); length > longest {
				from, longest = at+found, length
			}
			at += found + 1
		}
		if longest > 0 {
			return from, to, true
		}
	}
	return 0, 0, false
}

// sharedStart counts the bytes of the whole characters that two texts start with.
func sharedStart(a, b string) (n int) {
	const stride = 64
	most := min(len(a), len(b))
	for n+stride <= most && a[n:n+stride] == b[n:n+stride] {
		n += stride
	}
	for n < most && a[n] == b[n] {
		n++
	}
	for n > 0 && n < len(b) && !utf8.RuneStart(b[n]) {
		n--
	}
	return n
}

// sharedEnd counts the bytes of the whole characters that two texts end with.
func sharedEnd(a, b string) (n int) {
	const stride = 64
	most := min(len(a), len(b))
	for n+stride <= most && a[len(a)-n-stride:len(a)-n] == b[len(b)-n-stride:len(b)-n] {
		n += stride
	}
	for n < most && a[len(a)-n-1] == b[len(b)-n-1] {
		n++
	}
	for n > 0 && !utf8.RuneStart(b[len(b)-n]) {
		n--
	}
	return n
}

// splitEdited undoes [joinEdited], in the space of another list.
func splitEdited(space []string, joined string) ([]string, error) {
	texts := splitEnded(space, joined)
	for i, edit := range texts {
		if i == 0 || edit == "" || edit[0] != editMark {
			continue
		}
		var text strings.Builder
		before := texts[i-1]
		text.Grow(len(before) + len(edit))
		for edit = edit[1:]; edit != ""; {
			var fields [3]string
			for f := range fields {
				fields[f], edit = cut(edit, editMark)
			}
			keep, keepErr := strconv.ParseUint(fields[0], 10, 31)
			drop, dropErr := strconv.ParseUint(fields[1], 10, 31)
			if keepErr != nil || dropErr != nil || keep+drop > uint64(len(before)) {
				return nil, bitpack.ErrMalformed
			}
			text.WriteString(before[:keep])
			text.WriteString(fields[2])
			before = before[keep+drop:]
		}
		text.WriteString(before)
		texts[i] = text.String()
	}
	return texts, nil
}

// splitEnded lists texts that each end with a mark, in the space of another list.
func splitEnded(space []string, joined string) []string {
	texts := space[:0]
	for text := ""; joined != ""; {
		text, joined = cut(joined, fieldMark)
		texts = append(texts, text)
	}
	return texts
}
