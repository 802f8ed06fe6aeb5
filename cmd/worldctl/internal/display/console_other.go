//go:build !windows

package display

import "os"

func understandsEscapes(*os.File) bool { return true }
