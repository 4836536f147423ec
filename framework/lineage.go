package framework

import (
	"cmp"
	"context"
	"fmt"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/envelope"
	"github.com/millrace/millrace/internal/handling"
)

// The headers that say where an event came from. They are stored, so they never change.
const (
	headerCorrelation = "millrace-correlation-id"
	headerCausation   = envelope.Causation
)

// lineageKey is the name of a header, as the context key for its value.
type lineageKey string

// WithCorrelationID returns a context whose events have id, such as that of a request,
// as their [Delivery.CorrelationID]. Whatever their handlers emit or schedule has it
// too, however many hops later. The id is text of up to 255 bytes; "" is the default.
func WithCorrelationID(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, lineageKey(headerCorrelation), id)
}

// WithCausationID returns a context whose events have id as their
// [Delivery.CausationID], which travels one hop. In a handler, the default is the ID
// of the event that it runs for. The id is text of up to 255 bytes; "" is the default.
func WithCausationID(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, lineageKey(headerCausation), id)
}

// correlationOf passes over a foreign header that could not be sent on.
func correlationOf(m *driver.Message) string {
	if id := cmp.Or(m.Headers[headerCorrelation], m.Headers[headerReplayOf]); isID(id) {
		return id
	}
	return m.ID
}

func addLineage(ctx context.Context, messages []driver.Message) error {
	var correlation, causation string
	if attempt := handling.From(ctx); attempt != nil && isID(attempt.Message.ID) {
		correlation, causation = correlationOf(&attempt.Message), attempt.Message.ID
	}
	for _, link := range [...]struct{ header, inherited string }{{headerCorrelation, correlation}, {headerCausation, causation}} {
		chosen, _ := ctx.Value(lineageKey(link.header)).(string)
		id := cmp.Or(chosen, link.inherited)
		if id == "" {
			continue
		}
		if err := checkID(link.header, id); err != nil {
			return err
		}
		for i := range messages {
			setHeader(&messages[i], link.header, id)
		}
	}
	return nil
}

func isID(id string) bool { return id != "" && len(id) <= driver.MaxNameBytes && isText(id) }

func checkID(what, id string) error {
	if !isID(id) {
		return fmt.Errorf("the %s %.40q is not UTF-8 text of 1 to %d bytes", what, id, driver.MaxNameBytes)
	}
	return nil
}
