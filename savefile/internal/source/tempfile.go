package source

import (
	"fmt"
	"os"
)

// TempFile holds input that is too large for memory.
type TempFile struct{ *os.File }

// NewTempFile creates an empty file under TMPDIR.
func NewTempFile() (*TempFile, error) {
	file, err := os.CreateTemp("", "worldstore-input-*")
	if err != nil {
		return nil, TempFileError(err)
	}
	// Unlinked at once, so that a killed process leaves nothing behind.
	_ = os.Remove(file.Name())
	return &TempFile{file}, nil
}

// Release closes and deletes the file.
func (f *TempFile) Release() {
	_ = f.Close()
	_ = os.Remove(f.Name()) // Windows could not remove it while it was open.
}

// TempFileError words a failure to use a [TempFile].
func TempFileError(err error) error {
	return fmt.Errorf("set the input aside in a temporary file (TMPDIR chooses the folder): %w", err)
}
