package server

import (
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// ErrNeedsToken refuses to open the worlds to a network with no token.
var ErrNeedsToken = errors.New("it needs a token")

func checkTokens(token, readToken string) error {
	if token != "" && token == readToken {
		return errors.New("the read-only token must differ from the other")
	}
	if strings.ContainsFunc(token+readToken, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("a token must be printable ASCII with no spaces, to travel in a header")
	}
	return nil
}

// checkSite keeps web pages away from a loopback server, which may have no token.
// A page can reach one by pointing a name of its own at 127.0.0.1, which Host gives
// away, or by sending it a request directly, which Origin and Sec-Fetch-Site do.
func (s *Server) checkSite(r *http.Request) error {
	if !s.loopback {
		return nil
	}
	if host := (&url.URL{Host: r.Host}).Hostname(); !isLoopbackName(host) && !s.allowsHost(host) {
		return refuse(http.StatusForbidden, "forbidden", "this server does not answer to the host %q; see --allow-host", host)
	}
	if origin := r.Header.Get("Origin"); origin != "" {
		from, err := url.Parse(origin)
		if err != nil || !strings.EqualFold(from.Host, r.Host) && !s.allowsHost(from.Hostname()) {
			return refuse(http.StatusForbidden, "forbidden", "requests from the origin %q are refused", origin)
		}
	}
	// A link from elsewhere may open the viewer's page, and nothing else.
	if site := r.Header.Get("Sec-Fetch-Site"); (site == "cross-site" || site == "same-site") && r.URL.Path != "/" {
		return refuse(http.StatusForbidden, "forbidden", "requests from other sites are refused")
	}
	return nil
}

func (s *Server) allowsHost(host string) bool {
	return slices.ContainsFunc(s.config.Hosts, func(allowed string) bool {
		return strings.EqualFold((&url.URL{Host: allowed}).Hostname(), host)
	})
}

func isLoopbackName(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}
