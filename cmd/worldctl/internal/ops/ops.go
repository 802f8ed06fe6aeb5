// Package ops carries out the operations that the command line and the HTTP server
// share. Each of those reads its own arguments and shows the result in its own way,
// and all that lies between is here. An operation that is a single call of the
// library, such as a fork, needs nothing here.
package ops

import (
	"context"
	"fmt"
	"strings"

	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/glob"
	"github.com/worldstore/worldstore/upcast"
)

// Session runs the operations of one command or one request.
type Session struct {
	Store   *eventstore.Store
	Writers Writers
	// Schema, if set, is a game's own, which an upgrade prefers to the stored one.
	Schema *upcast.Schema
	// Dashes go before the name of an option in a message: "--", or none for a parameter.
	Dashes string
	// Warn is told, in a sentence, of what is doubtful but no failure.
	Warn func(message string)
	// CheckReads makes reads warn of names that match nothing, as a restore always
	// does. Finding the nearest name can load the world, which a person's slip is
	// worth, but not a game that asks whether it knows a player.
	CheckReads bool
}

func (s *Session) warnf(format string, args ...any) { s.Warn(fmt.Sprintf(format, args...)) }

// World describes a world as it is now.
func (s *Session) World(ctx context.Context, name string) (eventstore.World, error) {
	log, err := s.Store.Log(ctx, name)
	if err != nil {
		return eventstore.World{}, err
	}
	return log.World(ctx)
}

func (s *Session) worldNames(ctx context.Context) (nameSet, error) {
	worlds, err := s.Store.Worlds(ctx)
	set := nameSet{}
	for _, w := range worlds {
		set[w.Name] = true
	}
	return set, err
}

// Pattern resolves a world's name or a glob, and says which it was if it could be either.
func (s *Session) Pattern(ctx context.Context, text string) (string, error) {
	pattern, err := s.Store.ResolvePattern(ctx, text)
	switch literal := glob.Literal(text); {
	case err != nil, literal == text:
	case pattern == literal:
		s.warnf("%q is taken as the name of that world, and as a pattern is written %s", text, literal)
	case !strings.Contains(text, `\`):
		s.warnf("%q is taken as a glob, since no world has that name; for that name alone, write %s", text, literal)
	}
	return pattern, err
}
