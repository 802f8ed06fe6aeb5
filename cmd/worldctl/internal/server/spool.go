package server

import (
	"fmt"
	"io"
	"net/http"
	"os"
)

// maxSpool bounds the disk that one answer takes.
const maxSpool = 4 << 30

// spool holds a long answer in a temporary file until it is whole. HTTP/1.0 has no
// chunks, so an answer of unstated length ends where the connection does, and one
// that failed halfway would pass for a shorter one. nginx speaks it by default.
type spool struct {
	file *os.File
	size int64
}

func (s *spool) Write(p []byte) (n int, err error) {
	if s.size += int64(len(p)); s.size > maxSpool {
		return 0, refuse(http.StatusHTTPVersionNotSupported, "too_large", "an answer of over %d GiB needs HTTP/1.1; in nginx, set proxy_http_version 1.1", maxSpool>>30)
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "worldstore-answer-"); err != nil {
			return 0, fmt.Errorf("hold a long answer for a client of HTTP/1.0: %w", err)
		}
	}
	return s.file.Write(p)
}

func (s *spool) copyTo(w io.Writer) error {
	if s.file == nil {
		return nil
	}
	_, err := io.Copy(w, io.NewSectionReader(s.file, 0, s.size))
	return err
}

// discard deletes the file, if there is a spool and it has one.
func (s *spool) discard() {
	if s != nil && s.file != nil {
		_, _ = s.file.Close(), os.Remove(s.file.Name()) // the answer does not depend on it
	}
}
