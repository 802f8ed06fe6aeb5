package jsontext

import "context"

type promiseKey struct{}

// Promise marks the context in which a writer is opened by a caller whose values
// have all passed through [Compact], so that the writer need not parse them again.
// It is not a public setting, because one bad value would break the SQL views.
func Promise(ctx context.Context) context.Context { return context.WithValue(ctx, promiseKey{}, true) }

// IsPromised reports whether ctx comes from [Promise].
func IsPromised(ctx context.Context) bool { return ctx.Value(promiseKey{}) != nil }
