package pgtest

import (
	"context"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// Proxy is a faulty network between clients and a database. It listens on
// loopback TCP, and its methods are safe for concurrent use.
type Proxy struct {
	t        testing.TB
	url      string
	listener net.Listener
	wg       sync.WaitGroup

	delay     atomic.Int64
	loseReply atomic.Pointer[chan struct{}]
	hold      atomic.Pointer[HeldCommit]

	mu       sync.Mutex
	target   *pgconn.Config
	refusing bool
	links    map[*link]struct{}
}

// NewProxy starts a proxy to the database at the given URL, until the test ends.
// It reads the protocol, so the server must take connections without TLS.
func NewProxy(t testing.TB, database string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p := &Proxy{t: t, listener: listener, links: map[*link]struct{}{}}
	t.Cleanup(func() {
		_ = listener.Close()
		p.Refuse(true)
		p.Cut()
		p.wg.Wait()
	})
	p.Redirect(database)
	p.url = editURL(database, func(u *url.URL, query url.Values) {
		u.Host = listener.Addr().String()
		query.Del("host")
		query.Del("port")
		query.Set("sslmode", "disable")
	})
	p.wg.Go(p.accept)
	return p
}

// URL reaches the database through the proxy.
func (p *Proxy) URL() string { return p.url }

// Redirect sends new connections to the server in another URL, as a failover does.
func (p *Proxy) Redirect(database string) {
	p.t.Helper()
	target, err := pgconn.ParseConfig(database)
	must(p.t, err)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

// Delay holds up every read from now on by d, in each direction, so a round trip
// takes at least 2d longer. A very long delay is a network that has gone silent.
func (p *Proxy) Delay(d time.Duration) { p.delay.Store(int64(d)) }

// Refuse sets whether new connections are closed at once. Open ones go on, so an
// outage is Refuse(true) and then [Proxy.Cut].
func (p *Proxy) Refuse(refuse bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusing = refuse
}

// Cut closes every open connection, at both ends.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.cut()
	}
}

// LoseCommitReply lets the next COMMIT on any connection succeed, but cuts the
// connection in place of the reply. The channel is closed when that has happened.
func (p *Proxy) LoseCommitReply() <-chan struct{} {
	lost := make(chan struct{})
	p.loseReply.Store(&lost)
	return lost
}

// HoldCommit keeps the next COMMIT on any connection from reaching the server.
// Its transaction stays open, even if the client gives up, until it is released or dropped.
func (p *Proxy) HoldCommit() *HeldCommit {
	h := &HeldCommit{held: make(chan struct{}), release: make(chan struct{}), settled: make(chan struct{})}
	p.hold.Store(h)
	return h
}

// HeldCommit is a COMMIT delayed in the network. Its methods other than Held
// block until the COMMIT has been sent.
type HeldCommit struct {
	link                   *link
	held, release, settled chan struct{}
}

// Held is closed once a client has sent the COMMIT.
func (h *HeldCommit) Held() <-chan struct{} { return h.held }

// CutClient closes only the client's end, leaving it in doubt about the outcome.
func (h *HeldCommit) CutClient() {
	<-h.held
	_ = h.link.client.Close()
}

// Release delivers the COMMIT, and waits until the server has answered or hung up.
func (h *HeldCommit) Release() {
	<-h.held
	close(h.release)
	select {
	case <-h.settled:
	case <-h.link.ctx.Done():
	}
}

// Drop discards the COMMIT and closes both ends, so the server will roll back.
func (h *HeldCommit) Drop() {
	<-h.held
	h.link.cut()
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.wg.Go(func() {
			l := p.connect(client)
			if l == nil {
				_ = client.Close()
				return
			}
			l.run()
			p.mu.Lock()
			defer p.mu.Unlock()
			delete(p.links, l)
		})
	}
}

// connect dials under the lock, so that no connection slips between Refuse and Cut.
func (p *Proxy) connect(client net.Conn) *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refusing {
		return nil
	}
	network, address := pgconn.NetworkAddress(p.target.Host, p.target.Port)
	server, err := net.DialTimeout(network, address, timeout)
	if err != nil {
		return nil
	}
	l := &link{proxy: p, client: client, server: server}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	p.links[l] = struct{}{}
	return l
}
