package framework

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"encoding/json"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/content"
	"github.com/millrace/millrace/internal/envelope"
)

// The headers of requests and replies. Other programs read and write them, so they never change.
const (
	headerTimeout   = "millrace-timeout-ms"
	headerError     = "millrace-error"
	headerErrorKind = "millrace-error-kind"
)

// callTimeout is the deadline of a call that has none.
const callTimeout = 30 * time.Second

// Procedure is the contract of a request and its reply, both of which travel as JSON and
// may have a Validate method, as an [Event] may.
type Procedure[Request, Reply any] struct {
	name    string
	untyped bool
	err     error
}

// NewProcedure declares a procedure. Its name is that of its queue, and has up to 100
// letters, digits, dots, dashes and underscores. A mistake is reported when it is first used.
func NewProcedure[Request, Reply any](name string) *Procedure[Request, Reply] {
	seen := map[reflect.Type]bool{}
	p := &Procedure[Request, Reply]{name: name, untyped: hasUntyped(reflect.TypeFor[Request](), seen) || hasUntyped(reflect.TypeFor[Reply](), seen)}
	if err := checkPublicName(name); err != nil {
		p.err = caller().errorf("procedure %q: %w", name, err)
	}
	return p
}

// RemoteError is the error that the other side of a [Procedure.Call] has replied with. It
// matches [ErrNotFound], [ErrConflict], [ErrUnavailable] and context.DeadlineExceeded if
// the original did.
type RemoteError struct {
	// Message is the text of the original, trimmed to 2 KiB.
	Message string
	kind    string
}

func (e *RemoteError) Error() string { return e.Message }

// Is implements errors.Is.
func (e *RemoteError) Is(target error) bool { return e.kind != "" && kindOf(target) == e.kind }

func kindOf(err error) string {
	switch {
	case errors.Is(err, ErrNotFound):
		return "not-found"
	case errors.Is(err, ErrConflict):
		return "conflict"
	case errors.Is(err, ErrUnavailable):
		return "unavailable"
	case errors.Is(err, context.DeadlineExceeded):
		return "deadline"
	}
	return ""
}

// Call sends a request to one of the apps that [Answer] the procedure, and waits for its
// reply until ctx ends, or for 30 seconds if that has no deadline. The handler gets the
// deadline and the trace, and its error comes back as a *[RemoteError].
//
// The error wraps [ErrUnroutable] if no app has ever answered the procedure. After an
// error of the context or [ErrUnavailable], the handler may have run all the same. On the
// embedded transport a call reaches only its own process.
func (p *Procedure[Request, Reply]) Call(ctx context.Context, via *Publisher, request Request) (reply Reply, err error) {
	if p.err != nil {
		return reply, p.err
	}
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, callTimeout)
		defer cancel()
	}
	m, err := pack(&request)
	if err == nil {
		m, err = via.engine.call(ctx, p.name, m)
	}
	if err == nil {
		err = unpack(m, &reply, p.untyped)
	}
	if err != nil {
		return *new(Reply), fmt.Errorf("call %s: %w", p.name, err)
	}
	return reply, nil
}

func (e *engine) call(ctx context.Context, procedure string, request driver.Message) (reply driver.Message, err error) {
	switch {
	case e.calls == nil:
		return reply, errNoCalls
	case e.store != nil && e.inTransaction(ctx):
		return reply, Permanent(errors.New("a transaction must not wait for a reply; call from a handler that has none"))
	}
	requests := []driver.Message{request}
	if err := addHeaders(ctx, requests); err != nil {
		return reply, err
	}
	request = requests[0]
	deadline, _ := ctx.Deadline()
	setHeader(&request, headerTimeout, strconv.FormatInt(time.Until(deadline).Milliseconds()+1, 10))
	end := e.telemetry.Call(ctx, procedure, &request)
	defer func() { end(err) }()
	if err := request.CheckLimits(); err != nil {
		return reply, fmt.Errorf("the request is %w", err)
	}
	reply, declared, err := e.calls.Call(ctx, procedure, request)
	if text, failed := reply.Headers[headerError]; failed {
		return reply, &RemoteError{Message: text, kind: reply.Headers[headerErrorKind]}
	}
	if err == nil && !declared {
		err = unanswered{}
	}
	return reply, err
}

var errNoCalls = errors.New("the transport carries no requests")

type unanswered struct{}

func (unanswered) Error() string        { return "no app answers it" }
func (unanswered) Is(target error) bool { return target == ErrUnroutable }

// pack returns the message for a request or a reply.
func pack[T any](value *T) (m driver.Message, err error) {
	if err := validateValue(value); err != nil {
		return m, err
	}
	m.Headers = map[string]string{envelope.ContentType: jsonType}
	m.Body, err = json.Marshal(value)
	return m, err
}

func unpack[T any](m driver.Message, into *T, untyped bool) error {
	body, err := content.Of(m.Headers, m.Body, true)
	if kind := reflect.TypeFor[T]().Kind(); err == nil && (kind == reflect.Struct || strings.TrimSpace(string(body)) != "null") {
		err = decodeJSON(body, into, untyped)
	}
	if err != nil {
		return fmt.Errorf("decode %T: %w", *into, err)
	}
	return validateValue(into)
}

func validateValue[T any](value *T) error {
	var target any = value
	if pointer := reflect.ValueOf(value).Elem(); pointer.Kind() == reflect.Pointer && !pointer.IsNil() {
		target = *value
	}
	if err := validate(target); err != nil {
		return fmt.Errorf("invalid %T: %w", *value, err)
	}
	return nil
}
