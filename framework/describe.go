package framework

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/catalog"
	"github.com/millrace/millrace/internal/failure"
	"github.com/millrace/millrace/internal/schema"
)

var errDescribed = errors.New("the app has described itself to the millrace command, and does not start")

// describe serves the millrace command: it writes the app's catalog to a file. It runs
// no start hook and takes no message.
func (a *App) describe(ctx context.Context, file string, apply bool) error {
	if apply {
		if err := a.engine.setUp(ctx); failure.IsOutage(err) {
			return errors.Join(err, os.WriteFile(file, []byte(catalog.Outage), 0o600))
		} else if err != nil {
			return err
		}
	}
	described, err := a.engine.catalog(a.name)
	if err != nil {
		return err
	}
	text, err := json.Marshal(described)
	return errors.Join(err, os.WriteFile(file, text, 0o600))
}

func (e *engine) catalog(name string) (catalog.App, error) {
	app, topics := catalog.App{Name: name}, e.ownTopics()
	for _, s := range e.subscriptions {
		sub := s.Subscription
		app.Subscriptions = append(app.Subscriptions, catalog.Subscription{
			Queue: sub.Queue(), Topic: sub.Topic, Name: sub.Name, Ordered: sub.Ordered, Partitions: s.partitions,
			Projection: s.Reset != nil, Types: slices.Sorted(maps.Keys(s.Handlers)), All: s.Fallback != nil, Layout: sub.Layout,
		})
	}
	slices.SortFunc(app.Subscriptions, func(a, b catalog.Subscription) int { return strings.Compare(a.Queue, b.Queue) })

	// Modules may each have their own declaration of a topic, with some of its events.
	byName := map[string]catalog.Topic{}
	for i, topic := range topics {
		described, known := byName[topic.name]
		if !known {
			described = catalog.Topic{
				Topic: topic.shape, ContentType: topic.contentType(),
				Produced: i < len(e.topics), Internal: strings.HasPrefix(topic.name, reservedPrefix),
			}
		}
		if err := topic.describeEvents(&described); err != nil {
			return app, err
		}
		byName[topic.name] = described
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		app.Topics = append(app.Topics, byName[name])
	}
	for _, a := range e.procedures {
		request, errRequest := schema.Of(a.request)
		reply, errReply := schema.Of(a.reply)
		if err := errors.Join(errRequest, errReply); err != nil {
			return app, fmt.Errorf("the schemas of %s: %w", a.name, err)
		}
		app.Procedures = append(app.Procedures, catalog.Procedure{Name: a.name, Request: request, Reply: reply})
	}
	return app, nil
}

// describeEvents adds the events that a description lacks.
func (t *Topic) describeEvents(to *catalog.Topic) (err error) {
	for name, goType := range t.types {
		at, known := slices.BinarySearchFunc(to.Events, name, func(e catalog.Event, name string) int { return strings.Compare(e.Type, name) })
		if known {
			continue
		}
		if goType.Kind() == reflect.Pointer {
			goType = goType.Elem()
		}
		event := catalog.Event{Type: name, Version: len(t.chains[name]) + 1, GoType: goType.PkgPath() + "." + goType.Name()}
		if t.codec == nil {
			event.Schema, err = schema.Of(goType)
		}
		if err != nil {
			return fmt.Errorf("the schema of %s: %w", name, err)
		}
		for _, u := range t.chains[name] {
			earlier, err := schema.Of(u.from)
			if err != nil {
				return fmt.Errorf("the schema of %s: %w", name, err)
			}
			event.Earlier = append(event.Earlier, earlier)
		}
		to.Events = slices.Insert(to.Events, at, event)
	}
	return nil
}
