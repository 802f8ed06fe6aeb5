package erase

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/errkind"
	"github.com/worldstore/worldstore/internal/base/jsontext"
)

// texts replaces some texts by [Mark].
type texts struct {
	list     []string
	replacer *strings.Replacer
}

func newTexts(list []string) texts {
	var pairs []string
	// The longest first, so that one which starts with another goes whole.
	for _, text := range slices.SortedFunc(slices.Values(list), func(a, b string) int { return len(b) - len(a) }) {
		pairs = append(pairs, text, Mark)
	}
	return texts{list, strings.NewReplacer(pairs...)}
}

func (t texts) in(s string) bool {
	return slices.ContainsFunc(t.list, func(text string) bool { return strings.Contains(s, text) })
}

// replace leaves the marks that are there alone, for a text may be part of the mark.
func (t texts) replace(s string) string {
	if !t.in(s) {
		return s
	}
	parts := strings.Split(s, Mark)
	for i, part := range parts {
		parts[i] = t.replacer.Replace(part)
	}
	return strings.Join(parts, Mark)
}

// editStrings passes each string of a value, keys included, through edit.
func editStrings(value ecs.Value, edit func(s string, key bool) string) ecs.Value {
	v := string(value)
	var edited []byte
	copied := 0
	for i := 0; i < len(v); i++ {
		if v[i] != '"' {
			continue
		}
		end := jsontext.End(v, i)
		was := jsontext.Unquote(v[i:end])
		if now := edit(was, strings.HasPrefix(v[end:], ":")); now != was {
			edited, copied = jsontext.AppendQuote(append(edited, v[copied:i]...), now), end
		}
		i = end - 1
	}
	if edited == nil {
		return value
	}
	return ecs.Value(append(edited, v[copied:]...))
}

// Value returns a value without the plan's texts, however its strings spell them.
func (e *Editor) Value(v ecs.Value) ecs.Value {
	if len(e.plan.Texts) == 0 || !e.texts.in(string(v)) && !strings.Contains(string(v), `\`) {
		return v
	}
	edited := editStrings(v, func(s string, _ bool) string { return e.texts.replace(s) })
	if edited != v {
		if _, err := ecs.ParseValue([]byte(edited)); err != nil {
			e.fail(fmt.Errorf("replacing the text would make two keys equal, or a value too large: %w", err))
		}
	}
	return edited
}

// mentions replaces the strings that are an erased actor's name or entity's id.
func (e *Editor) mentions(v ecs.Value) ecs.Value {
	return editStrings(v, func(s string, key bool) string {
		if name, ok := e.plan.Actors[s]; ok && !key {
			return name
		} else if slices.Contains(e.plan.IDs, s) && !key {
			return Mark
		}
		return s
	})
}

// Sentence returns what a person wrote without the plan's texts, nor its names and ids where they are whole words.
func (e *Editor) Sentence(s string) string {
	// A name that is part of a text, as "ann" is of "ann@example.com", waits until that has gone whole.
	var waiting []string
	for _, word := range slices.AppendSeq(slices.Clone(e.plan.IDs), maps.Keys(e.plan.Actors)) {
		if slices.ContainsFunc(e.plan.Texts, func(text string) bool { return text != word && strings.Contains(text, word) }) {
			waiting = append(waiting, word)
		} else {
			s = replaceWord(s, word)
		}
	}
	s = e.texts.replace(s)
	for _, word := range waiting {
		s = replaceWord(s, word)
	}
	return s
}

func replaceWord(s, word string) string {
	inWord := func(r rune, _ int) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	for from := 0; ; {
		at := strings.Index(s[from:], word)
		if at < 0 {
			return s
		}
		start, end := from+at, from+at+len(word)
		marked := start > 0 && strings.HasPrefix(s[start-1:], Mark)
		if from = start + 1; !marked && !inWord(utf8.DecodeLastRuneInString(s[:start])) && !inWord(utf8.DecodeRuneInString(s[end:])) {
			s, from = s[:start]+Mark+s[end:], start+len(Mark)
		}
	}
}

// Names notices when replacing a text would make two ids, or two components, one.
type Names struct {
	begun texts                // of an unfinished erase, which has replaced them in some ticks
	was   map[[2]string]string // by kind and new name
}

// NewNames starts a check of a family's names.
func NewNames(unfinished Plan) *Names {
	return &Names{newTexts(unfinished.Texts), map[[2]string]string{}}
}

// Renamed returns, in order, the components seen so far whose names change.
func (n *Names) Renamed() (components []string) {
	for now, was := range n.was {
		if now[0] == "component" && now[1] != was {
			components = append(components, was)
		}
	}
	slices.Sort(components)
	return components
}

func (e *Editor) name(kind, name string) string {
	now := e.texts.replace(name)
	if e.Names == nil || !strings.Contains(now, Mark) {
		return now
	}
	if err := ecs.CheckName(now); err != nil {
		e.fail(fmt.Errorf("replacing the text in the %s %q: %w", kind, name, err))
	}
	key, own := [2]string{kind, now}, e.Names.begun.replace(name)
	if other, seen := e.Names.was[key]; !seen {
		e.Names.was[[2]string{kind, strings.Clone(now)}] = strings.Clone(own)
	} else if other != own && kind != "actor" {
		e.fail(errkind.Errorf(ecs.ErrInvalid, "replacing the text would make the %s %q equal to the %[1]s %[3]q", kind, name, other))
	}
	return now
}
