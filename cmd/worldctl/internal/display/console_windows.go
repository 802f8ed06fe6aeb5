package display

import (
	"os"

	"golang.org/x/sys/windows"
)

// understandsEscapes asks the console to act on escape sequences.
func understandsEscapes(console *os.File) bool {
	handle, mode := windows.Handle(console.Fd()), uint32(0)
	return windows.GetConsoleMode(handle, &mode) == nil &&
		windows.SetConsoleMode(handle, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}
