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
	worlds, err := s.worldNames(ctx)
	if err != nil {
		return report.Secret{}, err
	}
	earlier, err := s.Store.Tokens(ctx)
	if err != nil {
		return report.Secret{}, err
	}
	for _, text := range patterns {
		pattern, err := s.Pattern(ctx, text)
		if err != nil {
			return report.Secret{}, err
		}
		if !slices.ContainsFunc(worlds.list(), func(world string) bool { return glob.Match(pattern, world) }) {
			s.warnf("%q matches no world yet%s", text, suggest.Hint(text, maps.Keys(worlds)))
		}
	}
	secret, err := s.Store.CreateToken(ctx, name, patterns, strings.Split(strings.Join(allow, ","), ","))
	if err != nil {
		return report.Secret{}, err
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
