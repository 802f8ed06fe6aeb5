package eventstore

import (
	"context"
	"errors"
	"path"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/glob"
)

// ResolvePattern turns a world's name or a glob into the glob that a policy or a token stores.
// An existing world's name, such as a[1], is escaped so that it fits no other, unless it has a star.
func (s *Store) ResolvePattern(ctx context.Context, text string) (string, error) {
	if err := checkLabel("world", text); err != nil {
		return "", err
	}
	if _, err := s.Log(ctx, text); err == nil {
		return glob.Literal(text), nil
	} else if !errors.Is(err, ErrNotFound) {
		return "", err
	}
	if _, malformed := path.Match(text, ""); malformed != nil {
		return "", errorf(ecs.ErrInvalid, "%q is neither a glob nor the name of a world", text)
	}
	return text, nil
}
