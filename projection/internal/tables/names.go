package tables

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
)

const (
	// maxNameBytes is the length past which PostgreSQL silently cuts an identifier.
	maxNameBytes  = 63
	historySuffix = "_history"
	valueColumn   = "value"
)

// names is the set of identifiers in use in one schema or one table.
type names map[string]bool

// reservedColumns returns our own columns and PostgreSQL's system columns.
func reservedColumns() names {
	return names{
		"entity": true, "from_tick": true, "to_tick": true,
		"tableoid": true, "xmin": true, "cmin": true, "xmax": true, "cmax": true, "ctid": true,
	}
}

// claim picks a free identifier for name+tail and marks it as used. One that is taken, empty or too
// long gets eight hex digits of the name's SHA-256 before the tail, and a counter if that is taken too.
func (used names) claim(name, tail string) string {
	legal := strings.ReplaceAll(name, "\x00", "\uFFFD")
	sum := sha256.Sum256([]byte(name))
	id := legal + tail
	for try := 1; id == "" || len(id) > maxNameBytes || used[id]; try++ {
		suffix := fmt.Sprintf("_%x", sum[:4])
		if try > 1 {
			suffix += "_" + strconv.Itoa(try)
		}
		id = cut(legal, maxNameBytes-len(suffix)-len(tail)) + suffix + tail
	}
	used[id] = true
	return id
}

// cut shortens text to at most limit bytes without splitting a character.
func cut(text string, limit int) string { return strings.ToValidUTF8(text[:min(len(text), limit)], "") }

// CheckSchema reports why name cannot be the SQL schema of typed tables.
func CheckSchema(name string) error {
	var problem string
	switch {
	case name == "":
		problem = "is empty"
	case len(name) > maxNameBytes:
		problem = "is longer than 63 bytes"
	case !utf8.ValidString(name) || strings.ContainsRune(name, 0):
		problem = "is not valid text"
	case name == "worldstore":
		problem = "is the store's own"
	case name == "information_schema" || strings.HasPrefix(name, "pg_"):
		problem = "is reserved by PostgreSQL"
	default:
		return nil
	}
	return fmt.Errorf("%w: the SQL schema name %q %s", ecs.ErrInvalid, name, problem)
}

// entityText spells an id as the store's views do, so that the two can be joined. Text cannot hold
// NUL, and no id holds one of these noncharacters, so ids stay distinct.
var entityText = strings.NewReplacer("\x00", "\ufdd0", "\x1d", "\ufdd1", "\x1e", "\ufdd2", "\x1f", "\ufdd3").Replace

func identifier(parts ...string) string { return pgx.Identifier(parts).Sanitize() }

var literalEscapes = strings.NewReplacer(`\`, `\\`, `'`, `''`)

// literal quotes text in the one form whose meaning does not depend on standard_conforming_strings.
func literal(text string) string { return "E'" + literalEscapes.Replace(text) + "'" }
