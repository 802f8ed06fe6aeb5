package report

import (
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

// AuditEntry is a line of audit.
type AuditEntry struct {
	Time   time.Time `json:"time"`
	World  string    `json:"world"`
	Action string    `json:"action"`
	Who    string    `json:"who"`
	Reason *string   `json:"reason"`
	Tick   *ecs.Tick `json:"tick"` // of the commit that the action made
}

// NewAuditEntry converts an entry of the audit.
func NewAuditEntry(e eventstore.AuditEntry) AuditEntry {
	return AuditEntry{Time: e.Time.UTC(), World: e.World, Action: e.Name, Who: e.Who, Reason: text(e.Reason), Tick: when(e.Tick >= 0, e.Tick)}
}

// Token is a line of token list.
type Token struct {
	Name    string    `json:"name"`
	Worlds  []string  `json:"worlds"`
	Allow   []string  `json:"allow"`
	Created time.Time `json:"created"`
}

// NewToken converts a token.
func NewToken(t eventstore.Token) Token {
	return Token{Name: t.Name, Worlds: t.Worlds, Allow: t.Rights, Created: t.Created.UTC()}
}

// Secret is the answer of token create.
type Secret struct {
	Name  string `json:"name"`
	Token string `json:"token"`
}

// Revoked is the answer of token revoke.
type Revoked struct {
	Name    string `json:"name"`
	Revoked bool   `json:"revoked"`
}
