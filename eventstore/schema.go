package eventstore

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/internal/dbsqlc"
)

// SetSchema stores a schema with the world, or removes it if it is "". It
// changes no history. The store checks only the outline, an object whose
// "versions" each have a "version"; package recorder checks that a schema fits
// what has been written. A world's writer should call [Writer.SetSchema] instead.
func (l *Log) SetSchema(ctx context.Context, schema ecs.Value) error {
	return l.setSchema(ctx, schema, l.checkRow, Action{})
}

// SetSchema is [Log.SetSchema], but fails with [ErrFenced] once the world has another writer.
// The action, if it has a name, goes into the audit in the same transaction.
func (w *Writer) SetSchema(ctx context.Context, schema ecs.Value, action Action) error {
	if err := w.takeTurn(ctx); err != nil {
		return err
	}
	defer func() { <-w.turn }()
	if w.failed != nil {
		return w.failed
	}
	if err := w.log.setSchema(ctx, schema, w.diagnose, action); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.world.Schema = schema
	return nil
}

func (l *Log) setSchema(ctx context.Context, schema ecs.Value, allowed func(dbsqlc.WorldstoreWorld) error, action Action) error {
	_, err := parseSchema(schema)
	if err := cmp.Or(err, action.check()); err != nil {
		return err
	}
	// Appends wait for the world's row, so a process that is paused here must soon lose it.
	return l.store.transact(ctx, beginWrite(idleLimit(0)), func(t transaction) error {
		if err := t.putSchema(ctx, l.id, schema, allowed); err != nil || action.Name == "" {
			return err
		}
		return l.addAudit(ctx, t, action, nil)
	})
}

func (l *Log) checkRow(row dbsqlc.WorldstoreWorld) error { return l.checkName(row.Name) }

// outline is as much of a schema as the store understands: enough to cut it at a version.
type outline struct {
	versions []string
	numbers  []int
	newest   int // at least 1
	refs     string
}

func parseSchema(schema ecs.Value) (o outline, err error) {
	o.newest = 1
	if schema == "" {
		return o, nil
	}
	if checkValue(schema) != nil || schema[0] != '{' {
		return o, errorf(ecs.ErrInvalid, "the schema is not a compact JSON object")
	}
	o.refs = jsontext.Member(string(schema), "refs")
	for version := range jsontext.Elements(jsontext.Member(string(schema), "versions")) {
		number, err := strconv.Atoi(jsontext.Member(version, "version"))
		if err != nil {
			return o, errorf(ecs.ErrInvalid, "one of the schema's versions has no number")
		}
		o.versions, o.numbers, o.newest = append(o.versions, version), append(o.numbers, number), max(o.newest, number)
	}
	return o, nil
}

// putSchema replaces the schema. Refs describe only a schema's newest version,
// so those of the schema that it replaces are kept for forks of older ticks.
func (t transaction) putSchema(ctx context.Context, id WorldID, schema ecs.Value, allowed func(dbsqlc.WorldstoreWorld) error) error {
	row, err := t.q.LockWorld(ctx, id.family, id.world)
	if err != nil && !isNoRows(err) {
		return err
	}
	if err := allowed(row); err != nil {
		return err
	}
	old, err := parseSchema(ecs.Value(row.Schema))
	if err != nil {
		return err
	}
	var past []string
	current := strconv.Itoa(old.newest)
	for version, refs := range jsontext.Members(row.PastRefs) {
		if version != current {
			past = append(past, `"`+version+`":`+refs)
		}
	}
	if old.refs != "" {
		past = append(past, `"`+current+`":`+old.refs)
	}
	return t.q.SetSchema(ctx, string(schema), "{"+strings.Join(past, ",")+"}", id.family, id.world)
}

// cutSchema returns a schema as it would have been at a version: without the
// later steps, and with the refs that were stored then. If none were, it keeps
// the present ones, which are right for every component that has not changed.
func cutSchema(schema, pastRefs string, version int) (string, error) {
	o, err := parseSchema(ecs.Value(schema))
	if err != nil || o.newest <= version {
		return schema, err
	}
	var kept []string
	for i, number := range o.numbers {
		if number <= version {
			kept = append(kept, o.versions[i])
		}
	}
	if refs := jsontext.Member(pastRefs, strconv.Itoa(version)); refs != "" {
		o.refs = refs
	}
	cut := `{"versions":[` + strings.Join(kept, ",") + `]`
	if o.refs != "" {
		cut += `,"refs":` + o.refs
	}
	return cut + "}", nil
}
