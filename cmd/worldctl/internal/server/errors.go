package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/savefile"
)

// refusal is an error as a client is told it.
type refusal struct {
	status  int
	Code    string `json:"code"`
	Message string `json:"message"`
	// Since is, in a conflict over after or generation, the lines written since that tick.
	Since []json.RawMessage `json:"since,omitzero"`
}

func (r *refusal) Error() string { return r.Message }

// errorBody is the body of every answer that is not a success.
type errorBody struct {
	Error *refusal `json:"error"`
}

func refuse(status int, code, format string, args ...any) error {
	return &refusal{status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error {
	return refuse(http.StatusBadRequest, "invalid", format, args...)
}

// meanings is searched in order, since one error can match several.
var meanings = []struct {
	err    error
	status int
	code   string
}{
	{eventstore.ErrBusy, http.StatusConflict, "busy"},
	{eventstore.ErrFenced, http.StatusConflict, "busy"},
	{eventstore.ErrConflict, http.StatusConflict, "conflict"},
	{eventstore.ErrRewound, http.StatusConflict, "conflict"},
	{eventstore.ErrLostTicks, http.StatusConflict, "conflict"},
	{eventstore.ErrNotFinalized, http.StatusConflict, "not_finalized"},
	{eventstore.ErrExists, http.StatusConflict, "exists"},
	{eventstore.ErrNotFound, http.StatusNotFound, "not_found"},
	{eventstore.ErrPruned, http.StatusUnprocessableEntity, "pruned"},
	{eventstore.ErrThinned, http.StatusUnprocessableEntity, "thinned"},
	{eventstore.ErrOutOfRange, http.StatusUnprocessableEntity, "out_of_range"},
	{eventstore.ErrCorrupt, http.StatusInternalServerError, "corrupt"},
	{savefile.ErrTooLarge, http.StatusRequestEntityTooLarge, "too_large"},
	{ecs.ErrInvalid, http.StatusBadRequest, "invalid"},
	{eventstore.ErrUnavailable, http.StatusServiceUnavailable, "unavailable"},
	{context.DeadlineExceeded, http.StatusGatewayTimeout, "timeout"},
}

func explain(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	for _, meaning := range meanings {
		if errors.Is(err, meaning.err) {
			return &refusal{status: meaning.status, Code: meaning.code, Message: err.Error()}
		}
	}
	return &refusal{status: http.StatusInternalServerError, Code: "internal", Message: err.Error()}
}
