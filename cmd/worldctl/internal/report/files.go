package report

import (
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/savefile"
)

// Import is the answer of import. Ticks and Events are what this run wrote.
type Import struct {
	World  string    `json:"world"`
	Head   *ecs.Tick `json:"head"`
	Ticks  int64     `json:"ticks"`
	Events int64     `json:"events"`
}

// NewImport converts the result of an import.
func NewImport(r savefile.ImportResult) Import {
	return Import{World: r.World, Head: when(!r.Empty, r.Head), Ticks: r.Ticks, Events: r.Events}
}

// Export is the answer of an export to a file.
type Export struct {
	World string   `json:"world"`
	File  string   `json:"file"`
	From  ecs.Tick `json:"from"`
	To    ecs.Tick `json:"to"`
	Ticks int64    `json:"ticks"`
}

// NewExport converts the result of an export.
func NewExport(r savefile.ExportResult, file string) Export {
	return Export{World: r.World, File: file, From: r.First, To: r.Last, Ticks: r.Ticks}
}
