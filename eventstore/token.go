package eventstore

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/dbsqlc"
)

// TokenPrefix starts the secret of every stored token.
const TokenPrefix = "wst_"

// Token is what the holder of a secret may do through worldctl serve. The store only
// keeps tokens: its own calls are limited by the database's role alone.
type Token struct {
	Name    string    // under which the audit lists the holder's actions
	Worlds  []string  // globs; see [Store.ResolvePattern]
	Rights  []string  // of "read", "write" and "operate"; none implies another
	Created time.Time // by the database's clock
	Revoked time.Time // zero while it works
}

// CreateToken stores a token, and returns its secret, of which only a hash is kept.
// If a token that is not revoked has the name, it fails with [ErrExists].
func (s *Store) CreateToken(ctx context.Context, name string, worlds, rights []string) (secret string, err error) {
	if err := checkToken(name, worlds, rights); err != nil {
		return "", err
	}
	patterns := make([]string, len(worlds))
	for i, text := range worlds {
		if patterns[i], err = s.ResolvePattern(ctx, text); err != nil {
			return "", err
		}
	}
	secret = TokenPrefix + rand.Text()
	err = s.transact(ctx, beginChange, func(t transaction) error {
		added, err := t.q.AddToken(ctx, hashSecret(secret), name, patterns, rights)
		return needRow(added, err, errorf(ErrExists, "there is already a token named %q; revoke it first", name))
	})
	if err != nil {
		return "", err
	}
	return secret, nil
}

func checkToken(name string, worlds, rights []string) error {
	if len(worlds) == 0 || len(rights) == 0 {
		return errorf(ecs.ErrInvalid, "a token needs at least one world or pattern, and one right")
	}
	for _, right := range rights {
		if !slices.Contains([]string{"read", "write", "operate"}, right) {
			return errorf(ecs.ErrInvalid, "there is no right %q; there are read, write and operate", right)
		}
	}
	return checkLabel("token", name)
}

func hashSecret(secret string) []byte {
	hash := sha256.Sum256([]byte(secret))
	return hash[:]
}

func tokenOf(row dbsqlc.WorldstoreToken) Token {
	return Token{row.Name, row.Worlds, row.Rights, row.Created, orZero(row.Revoked)}
}

// Tokens lists every token that was ever made, in order of name.
func (s *Store) Tokens(ctx context.Context) (tokens []Token, err error) {
	rows, err := s.queries.ListTokens(ctx)
	if err != nil {
		return nil, fmt.Errorf("list tokens: %w", classify(ctx, err))
	}
	for _, row := range rows {
		tokens = append(tokens, tokenOf(row))
	}
	return tokens, nil
}

// FindToken returns the token of a secret. One that is unknown or revoked is [ErrNotFound].
func (s *Store) FindToken(ctx context.Context, secret string) (Token, error) {
	row, err := s.queries.FindToken(ctx, hashSecret(secret))
	if isNoRows(err) {
		return Token{}, errorf(ErrNotFound, "the token is wrong, or was revoked")
	}
	return tokenOf(row), classify(ctx, err)
}

// RevokeToken ends a token and frees its name, or fails with [ErrNotFound].
func (s *Store) RevokeToken(ctx context.Context, name string) error {
	missing := errorf(ErrNotFound, "there is no token named %q", name)
	if checkLabel("token", name) != nil {
		return missing
	}
	return s.transact(ctx, beginChange, func(t transaction) error {
		revoked, err := t.q.RevokeToken(ctx, name)
		return needRow(revoked, err, missing)
	})
}
