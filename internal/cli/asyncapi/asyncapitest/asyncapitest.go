// Package asyncapitest owns the catalogs and contracts that tests are made from.
package asyncapitest

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/catalog"
	"github.com/millrace/millrace/internal/cli/asyncapi"
	"github.com/millrace/millrace/internal/schema"
)

// Event describes an event by a value of each of its versions, the oldest first.
func Event(t testing.TB, name string, versions ...any) catalog.Event {
	t.Helper()
	event := catalog.Event{Type: name, Version: len(versions)}
	for _, value := range versions {
		if event.Schema != nil {
			event.Earlier = append(event.Earlier, event.Schema)
		}
		var err error
		event.Schema, err = schema.Of(reflect.TypeOf(value))
		require.NoError(t, err)
	}
	return event
}

// Producer is an app that produces the events on the fanout "orders".
func Producer(name string, events ...catalog.Event) catalog.App {
	return catalog.App{Name: name, Topics: []catalog.Topic{{Topic: driver.Topic{Name: "orders"}, Produced: true, Events: events}}}
}

// Consumer is an app that handles the events of the fanout "orders".
func Consumer(name string, events ...catalog.Event) catalog.App {
	app := Producer(name, events...)
	app.Topics[0].Produced = false
	app.Subscriptions = []catalog.Subscription{{Topic: "orders", Name: name, Queue: "orders." + name, All: true}}
	return app
}

// Contract is what an app exports.
func Contract(t testing.TB, app catalog.App) *asyncapi.Contract {
	t.Helper()
	document, err := asyncapi.Export(app, "1")
	require.NoError(t, err)
	contract, err := document.Contract()
	require.NoError(t, err)
	return contract
}

// File saves a text under a name, in a folder of the test's.
func File(t testing.TB, name, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

// WithPayload is a document of the app "theirs", which sends or receives the event "e" on
// the fanout "orders". The schema is one line of YAML, and the file's last.
func WithPayload(action, schema string) string {
	return `asyncapi: 3.0.0
info: {title: theirs, version: "1"}
operations: {o: {action: ` + action + `, channel: {$ref: "#/channels/orders"}}}
channels:
  orders:
    bindings: {amqp: {exchange: {name: orders, type: fanout}}}
    messages: {e: {payload: {$ref: "#/x-schema"}}}
x-schema: ` + schema + "\n"
}
