package eventstore

import (
	"context"

	"github.com/worldstore/worldstore/internal/erase"
	"github.com/worldstore/worldstore/internal/private"
)

// privateLog has the methods of [private.Log], which documents them.
type privateLog struct{ *Log }

func init() {
	private.LogOf = func(log any) private.Log { return privateLog{log.(*Log)} }
	private.EraseDropped = func(ctx context.Context, store any, job erase.Job) ([]erase.Found, error) {
		return store.(*Store).eraseDropped(ctx, job)
	}
}
