package ops

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/glob"
	"github.com/worldstore/worldstore/internal/base/suggest"
)

// CreateToken stores a token. Each of allow is a right, or several joined by commas.
func (s *Session) CreateToken(ctx context.Context, name string, patterns, allow []string) (report.Secret, error) {
	worlds, err := s.Store.Worlds(ctx)
	if err != nil {
		return report.Secret{}, err
	}
	earlier, err := s.Store.Tokens(ctx)
	if err != nil {
		return report.Secret{}, err
	}
	known := nameSet{}
	for _, w := range worlds {
		known[w.Name] = true
	}
	patterns = slices.Clone(patterns)
	for i, pattern := range patterns {
		if known[pattern] {
			patterns[i] = glob.Literal(pattern)
		}
	}
	secret, err := s.Store.CreateToken(ctx, name, patterns, strings.Split(strings.Join(allow, ","), ","))
	if err != nil {
		return report.Secret{}, err
	}
	for _, pattern := range patterns {
		if strings.ContainsAny(pattern, "[?") && !strings.ContainsAny(pattern, `*\`) {
			s.warnf("%q is taken as a glob, since no world has that name; for that name alone, write %s", pattern, glob.Literal(pattern))
		}
		if !slices.ContainsFunc(worlds, func(w eventstore.World) bool { return glob.Match(pattern, w.Name) }) {
			s.warnf("%q matches no world yet%s", pattern, suggest.Hint(pattern, maps.Keys(known)))
		}
	}
	if len(earlier) == 0 {
		s.Warn("this is the database's first token, so serve will ask every request for one, unless it is started with --anonymous")
	}
	return report.Secret{Name: name, Token: secret}, nil
}

// Tokens lists the tokens that are not revoked.
func (s *Session) Tokens(ctx context.Context) ([]eventstore.Token, error) {
	tokens, err := s.Store.Tokens(ctx)
	return slices.DeleteFunc(tokens, func(t eventstore.Token) bool { return !t.Revoked.IsZero() }), err
}
