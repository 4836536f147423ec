// Package rig owns the test kit's hold on the engine. The kit supplies a *Rig to fx.
package rig

import (
	"log/slog"

	"github.com/millrace/millrace/internal/clock"
	"github.com/millrace/millrace/internal/consumer"
)

// Rig is given by the kit, and completed by the engine once the app is wired.
type Rig struct {
	Clock *clock.Clock
	// Log takes the place of the default logger.
	Log *slog.Logger
	// Wrap, if set, replaces each handler.
	Wrap func(*consumer.Handler) *consumer.Handler
	// Observe is [consumer.Env.Observe].
	Observe consumer.Observer

	Consumers []*consumer.Consumer
}

// Fit returns settings with their handlers wrapped.
func (r *Rig) Fit(settings consumer.Settings) consumer.Settings {
	if r.Wrap == nil {
		return settings
	}
	// A batched handler stands under several types, and must stay one.
	wrapped, handlers := map[*consumer.Handler]*consumer.Handler{}, map[string]*consumer.Handler{}
	for name, handler := range settings.Handlers {
		if wrapped[handler] == nil {
			wrapped[handler] = r.Wrap(handler)
		}
		handlers[name] = wrapped[handler]
	}
	if settings.Handlers = handlers; settings.Fallback != nil {
		settings.Fallback = r.Wrap(settings.Fallback)
	}
	return settings
}
