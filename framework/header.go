package framework

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/framework/driver"
)

type headersKey struct{}

// WithHeader returns a context whose appends and publishes carry a header, which
// handlers find in [Delivery.Headers]. It travels one hop; for a value that
// follows the whole trace, use OpenTelemetry baggage.
//
// Names that mean something to the broker or the framework are refused when the
// event is sent: those that start with "x-", "millrace-", "cloudEvents" or
// "_watermill", and CC, BCC, traceparent, tracestate and baggage.
func WithHeader(ctx context.Context, name, value string) context.Context {
	headers := map[string]string{}
	maps.Copy(headers, headersFrom(ctx))
	headers[name] = value
	return context.WithValue(ctx, headersKey{}, headers)
}

func headersFrom(ctx context.Context) map[string]string {
	headers, _ := ctx.Value(headersKey{}).(map[string]string)
	return headers
}

func addHeaders(ctx context.Context, messages []driver.Message) error {
	headers := headersFrom(ctx)
	for i := range messages {
		if err := setUsersHeaders(&messages[i], headers); err != nil {
			return err
		}
	}
	return addLineage(ctx, messages)
}

func setUsersHeaders(m *driver.Message, headers map[string]string) error {
	for name, value := range headers {
		if name == "" || !isText(name) || !isText(value) {
			return fmt.Errorf("header %q needs a name and a value of UTF-8 text", name)
		}
		if isReservedHeader(name) {
			return fmt.Errorf("the header name %q is reserved", name)
		}
		setHeader(m, name, value)
	}
	return nil
}

// setHeader changes a new message, whose headers nobody shares yet.
func setHeader(m *driver.Message, name, value string) {
	if m.Headers == nil {
		m.Headers = map[string]string{}
	}
	m.Headers[name] = value
}

func isReservedHeader(name string) bool {
	return slices.Contains([]string{"CC", "BCC", "traceparent", "tracestate", "baggage"}, name) ||
		slices.ContainsFunc([]string{"x-", "millrace-", "cloudEvents", "_watermill"}, func(prefix string) bool {
			return strings.HasPrefix(name, prefix)
		})
}
