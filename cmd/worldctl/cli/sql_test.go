package cli

import (
	"strings"
	"testing"
)

// Windows PowerShell saves a query as UTF-16.
func TestAQueryIsDecodedByItsByteOrderMark(t *testing.T) {
	for _, file := range []string{"\xef\xbb\xbf1é", "\xff\xfe1\x00\xe9\x00"} {
		a := app{in: strings.NewReader(file)}
		if got, err := a.readQuery(t.Context(), "-"); got != "1é" || err != nil {
			t.Errorf("%q: got %q, %v", file, got, err)
		}
	}
}
