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
