package server

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/internal/base/retry"
)

const (
	// trustFor is how long the database's word on a token holds, and how often a running
	// request asks again. So a revoked token ends within twice this, and one lookup.
	trustFor = time.Second
	// lookupTimeout ends a lookup whose connection has silently died.
	lookupTimeout = 10 * time.Second
)

var (
	errNoToken    = refuse(http.StatusUnauthorized, "unauthorized", "this server needs the header Authorization: Bearer TOKEN")
	errWrongToken = refuse(http.StatusUnauthorized, "unauthorized", "the token is wrong, or was revoked")
	// The cause names hosts and roles, and the caller may be anyone.
	errUnchecked = refuse(http.StatusServiceUnavailable, "unavailable", "the token cannot be checked, since the database does not answer")
)

// tokens finds out what a request may do. It asks the database about each stored
// token once in trustFor, however many requests bring it.
type tokens struct {
	store  *eventstore.Store
	config Config

	required atomic.Bool               // once set, it stays: revoking the last token must not let everyone in
	noneAt   atomic.Pointer[time.Time] // when the database last had never held a token
	trusted  sync.Map                  // of trustedGrant, by the secret's digest
	lookups  singleflight.Group
	// strangers is the one turn that unknown secrets share, so that wrong ones cannot fill the pool.
	strangers *semaphore.Weighted
}

type trustedGrant struct {
	grant
	since time.Time
}

func newTokens(ctx context.Context, store *eventstore.Store, config Config) (*tokens, error) {
	t := &tokens{store: store, config: config, strangers: semaphore.NewWeighted(1)}
	t.required.Store(config.hasTokens())
	if config.hasTokens() || config.Anonymous {
		return t, nil
	}
	return t, t.lookForAny(ctx)
}

// identify returns what a request's token allows.
func (t *tokens) identify(r *http.Request) (grant, error) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if secret = strings.TrimSpace(secret); !strings.EqualFold(scheme, "Bearer") {
		secret = ""
	}
	switch {
	case secret == "":
	case sameToken(secret, t.config.Token):
		return grant{who: "WORLDSTORE_TOKEN", rights: everyRight}, nil
	case sameToken(secret, t.config.ReadToken):
		return grant{who: "WORLDSTORE_READ_TOKEN", rights: reading}, nil
	case strings.HasPrefix(secret, eventstore.TokenPrefix):
		return t.stored(secret)
	}
	switch {
	case !t.isRequired():
		return grant{rights: everyRight}, nil
	case secret == "":
		return grant{}, errNoToken
	}
	return grant{}, errWrongToken
}

// sameToken compares digests, so that the time taken tells not even the length.
func sameToken(given, token string) bool {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1
}

func (t *tokens) stored(secret string) (grant, error) {
	digest := sha256.Sum256([]byte(secret))
	last, known := t.trusted.Load(digest)
	if known && time.Since(last.(trustedGrant).since) < trustFor {
		return last.(trustedGrant).grant, nil
	}
	found, err, _ := t.lookups.Do(secret, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
		defer cancel()
		if !known {
			if err := t.strangers.Acquire(ctx, 1); err != nil {
				return nil, errUnchecked
			}
			defer t.strangers.Release(1)
		}
		asked := time.Now()
		token, err := t.store.FindToken(ctx, secret)
		if errors.Is(err, eventstore.ErrNotFound) {
			t.trusted.Delete(digest)
			return nil, errWrongToken
		} else if err != nil {
			t.config.Logger.Warn("a token could not be checked", "error", err)
			return nil, errUnchecked
		}
		t.trusted.Store(digest, trustedGrant{grantOf(token), asked})
		return grantOf(token), nil
	})
	if err != nil {
		return grant{}, err
	}
	return found.(grant), nil
}

// isRequired reports whether a request needs a token. While the database does not
// answer, a server that has needed none goes on so, and its metrics can still be read.
func (t *tokens) isRequired() bool {
	if !t.required.Load() && !t.config.Anonymous && time.Since(*t.noneAt.Load()) >= trustFor {
		select {
		case <-t.lookups.DoChan("", func() (any, error) {
			return nil, panics.Log(t.config.Logger, panics.Catch(func() error { return t.lookForAny(context.Background()) }))
		}):
		case <-time.After(trustFor):
		}
	}
	return t.required.Load()
}

func (t *tokens) lookForAny(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	asked := time.Now()
	all, err := t.store.Tokens(ctx)
	if len(all) > 0 {
		t.required.Store(true)
	} else if err == nil {
		t.noneAt.Store(&asked)
	}
	return err
}

// watch ends a request whose token stops being good while it runs, until stop is called.
// An outage ends none: a stream waits one out, and has nothing to send meanwhile.
func (t *tokens) watch(ctx context.Context, r *http.Request, end context.CancelCauseFunc) (stop func() bool) {
	// Most requests are over before the timer starts a goroutine for them.
	return time.AfterFunc(trustFor, func() {
		end(panics.Log(t.config.Logger, panics.Catch(func() error {
			for {
				if _, err := t.identify(r); err != nil && !errors.Is(err, errUnchecked) {
					return err
				}
				if err := retry.Sleep(ctx, trustFor); err != nil {
					return err
				}
			}
		})))
	}).Stop
}
