package frameworktest

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/clock"
	"github.com/millrace/millrace/internal/envelope"
	"github.com/millrace/millrace/internal/rig"
	"github.com/millrace/millrace/plugins/connect"
	"github.com/millrace/millrace/plugins/embedded"
)

// App is a running app under test. Its methods belong to the test's goroutine, and end
// the test if they fail.
type App struct {
	t         testing.TB
	rig       *rig.Rig
	store     driver.Store
	publisher *framework.Publisher
	operator  *framework.Operator
	db        *framework.DB
	mux       *http.ServeMux
	journal   journal
}

// database is the option that [Database] returns.
type database struct {
	fx.Option
	location string
}

// Database makes [Start] use an empty database of the test's own, for a module whose SQL
// needs PostgreSQL. It takes a URL, or the path of a SQLite file.
func Database(location string) fx.Option { return database{fx.Options(), location} }

// Start runs modules until the test ends. Give it what they need with fx.Supply, and take
// services out with fx.Populate.
//
// A failure that the test overlooks fails it: at its end no message may wait for a retry
// or be poisoned, unless the test has seen it through [App.Failing] or [App.Poisoned].
func Start(t testing.TB, options ...fx.Option) *App {
	t.Helper()
	a := &App{t: t}
	a.rig = &rig.Rig{Clock: &clock.Clock{}, Observe: a.journal.observe, Log: slog.New(slog.NewTextHandler(t.Output(), nil))}
	a.rig.Clock.Set(time.Now().UTC().Truncate(time.Microsecond))
	location := filepath.Join(t.TempDir(), "test.db")
	for _, option := range options {
		if chosen, ok := option.(database); ok {
			location = chosen.location
		}
	}
	app, err := framework.New("test", connect.Store(location), embedded.Module(), fx.Supply(a.rig),
		fx.Options(options...), fx.Populate(&a.store, &a.publisher, &a.operator, &a.db, &a.mux))
	a.must("wire the app", err)
	a.must("start the app", app.Start(a.Context()))
	t.Cleanup(func() {
		t.Helper()
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if err := app.Stop(ctx); err != nil {
			t.Errorf("stop the app: %v", err)
		}
		a.journal.reportOverlooked(t)
	})
	a.Settle()
	return a
}

func (a *App) must(what string, err error) {
	if a.t.Helper(); err != nil {
		a.t.Fatalf("%s: %v", what, err)
	}
}

// Context returns the test's context with its clock, for calls to the app's services.
// Follow such a call with [App.Settle].
func (a *App) Context() context.Context { return a.rig.Clock.Into(a.t.Context()) }

// DB returns the app's database.
func (a *App) DB() *framework.DB { return a.db }

// Operator returns the app's operator, with which a test can redrive or rebuild.
func (a *App) Operator() *framework.Operator { return a.operator }

// byTest is the causation id of the events that the test itself publishes.
const byTest = "frameworktest"

// Publish sends events, as their producer would, and waits until the app is quiet.
func (a *App) Publish(topic *framework.Topic, events ...framework.Event) {
	a.t.Helper()
	a.must("publish", a.publisher.Publish(framework.WithCausationID(a.Context(), byTest), topic, events...))
	a.Settle()
}

// PublishKeyed is [App.Publish] for the events of an aggregate, whose key is its id.
func (a *App) PublishKeyed(topic *framework.Topic, key string, events ...framework.Event) {
	a.t.Helper()
	messages := make([]framework.RawMessage, len(events))
	for i, event := range events {
		var err error
		messages[i], err = topic.Encode(event)
		a.must("publish", err)
		messages[i].Key = key
	}
	a.PublishRaw(topic, messages...)
}

// PublishRaw is [App.Publish] for bodies as another program might send them.
func (a *App) PublishRaw(topic *framework.Topic, messages ...framework.RawMessage) {
	a.t.Helper()
	a.must("publish", a.publisher.PublishRaw(framework.WithCausationID(a.Context(), byTest), topic, messages...))
	a.Settle()
}

// Request serves one request with the app's routes, and waits until the app is quiet.
// A body is sent as JSON.
func (a *App) Request(method, target, body string) *httptest.ResponseRecorder {
	a.t.Helper()
	request, response := httptest.NewRequestWithContext(a.Context(), method, target, strings.NewReader(body)), httptest.NewRecorder()
	if body != "" {
		request.Header.Set("Content-Type", "application/json")
	}
	a.mux.ServeHTTP(response, request)
	a.Settle()
	return response
}

// Emitted returns, in order, the events that the app has put on a topic. Those that the
// test has published are left out.
func (a *App) Emitted(topic *framework.Topic) (events []framework.Event) {
	a.t.Helper()
	for page := (driver.Page{More: true}); page.More; {
		var err error
		page, err = a.store.Read(a.Context(), topic.Name(), page.Through)
		a.must("read the log", err)
		for _, entry := range page.Entries {
			if m := entry.Message; m.Headers[envelope.Causation] != byTest {
				event, err := topic.Decode(framework.RawMessage{Type: m.Type, Headers: m.Headers, Body: m.Body})
				a.must("read an emitted event", err)
				events = append(events, event)
			}
		}
	}
	return events
}
