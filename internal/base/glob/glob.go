// Package glob matches the names of worlds against patterns.
package glob

import (
	"path"
	"strings"
)

// Match reports whether pattern is name itself, or a glob that fits it. The syntax
// is that of [path.Match], except that a slash is an ordinary character.
func Match(pattern, name string) bool {
	fits, _ := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00")) // a malformed glob fits nothing
	return fits || pattern == name
}

var escaper = strings.NewReplacer(`\`, `\\`, `[`, `\[`, `?`, `\?`)

// Literal returns the pattern for one name, since whoever names the world a[1] does not mean a1.
// A name with a star stays as it is: creating a world called * must not narrow what others ask for.
func Literal(name string) string {
	if strings.Contains(name, "*") {
		return name
	}
	return escaper.Replace(name)
}
