package savefile

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/internal/jq"
	"github.com/worldstore/worldstore/savefile/internal/jsonline"
	"github.com/worldstore/worldstore/savefile/internal/source"
)

// throughJQ yields the records that a program makes of each value of in, which results parses.
// Every record is at the line of the value that it came from.
func throughJQ(ctx context.Context, program *jq.Program, in, results *jsonline.Decoder, yield func(jsonline.Record) bool) error {
	for inputs, lines := 0, 0; ; inputs++ {
		document, at, err := in.Document()
		if errors.Is(err, io.EOF) && inputs > 0 && lines == 0 {
			return source.Errorf(0, "the jq program gave no lines")
		} else if err != nil {
			return err
		}
		outputs, count := program.All(ctx, document), 0
		if inputs == 0 && isHeader(document) {
			outputs = func(yield func(ecs.Value, error) bool) { yield(document, nil) }
		}
		for output, err := range outputs {
			if count++; err != nil && ctx.Err() != nil {
				return err
			} else if err != nil {
				return source.Errorf(at, "%w", err)
			}
			for results.Reset(string(cmp.Or(output, "null"))); ; {
				record, err := results.Next()
				if errors.Is(err, io.EOF) {
					break
				} else if err != nil {
					return source.Errorf(at, "result %d of the jq program: %w", count, err)
				}
				if record.At = at; record.Header == nil {
					lines++
				}
				if !yield(record) {
					return nil
				}
			}
		}
	}
}

func isHeader(document ecs.Value) bool {
	return jsontext.Equal(jsontext.Member(string(document), "format"), `"`+jsonline.Format+`"`)
}
