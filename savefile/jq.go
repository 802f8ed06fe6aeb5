package savefile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/internal/jq"
	"github.com/worldstore/worldstore/savefile/internal/jsonline"
	"github.com/worldstore/worldstore/savefile/internal/source"
)

// jqFilter turns foreign JSON into records.
type jqFilter struct {
	program *jq.Program
	// results parses what the program gives.
	results *jsonline.Decoder
	inputs  int
}

func newJQFilter(text string, results *jsonline.Decoder) (*jqFilter, error) {
	program, err := jq.Compile(text)
	return &jqFilter{program: program, results: results}, err
}

// records runs the program on each value of in. Every record is at the line of the value that it came from.
func (f *jqFilter) records(ctx context.Context, in *jsonline.Decoder) iter.Seq2[jsonline.Record, error] {
	return func(yield func(jsonline.Record, error) bool) {
		for {
			document, at, err := in.Document()
			if errors.Is(err, io.EOF) {
				return
			}
			more := false
			if err == nil {
				more, err = f.convert(ctx, document, at, yield)
			}
			if err != nil {
				yield(jsonline.Record{}, err)
			}
			if !more {
				return
			}
		}
	}
}

func (f *jqFilter) convert(ctx context.Context, document ecs.Value, at int64, yield func(jsonline.Record, error) bool) (more bool, err error) {
	results := f.program.All(ctx, document)
	if f.inputs++; f.inputs == 1 && isHeader(document) {
		results = func(yield func(ecs.Value, error) bool) { yield(document, nil) }
	}
	count := 0
	for result, err := range results {
		if count++; err != nil && ctx.Err() != nil {
			return false, err
		} else if err != nil {
			return false, source.Errorf(at, "%w", err)
		}
		if result == "" {
			result = "null"
		}
		for f.results.Reset(string(result)); ; {
			record, err := f.results.Next()
			if errors.Is(err, io.EOF) {
				break
			}
			if err != nil {
				return false, &source.Error{Line: at, Err: fmt.Errorf("result %d of the jq program: %w", count, err)}
			}
			if record.At = at; !yield(record, nil) {
				return false, nil
			}
		}
	}
	return true, nil
}

func isHeader(document ecs.Value) bool {
	for key, value := range jsontext.Members(string(document)) {
		if key == "format" {
			return value[0] == '"' && jsontext.Unquote(value) == jsonline.Format
		}
	}
	return false
}
