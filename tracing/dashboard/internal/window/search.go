package window

import (
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/millrace/millrace/internal/telemetry"
)

// Query selects the traces that match all its fields that are set.
type Query struct {
	// Text is a key, a message id or a trace id, or part of an event type or a span's name.
	Text  string
	Type  string
	Queue string
	// Failed and Healthy each leave out the other kind.
	Failed, Healthy bool
	AtLeast         time.Duration
	// LinksTo selects the traces that carry on another.
	LinksTo trace.TraceID
}

// Search returns the newest matches, and how many there are among how many traces.
func (w *Window) Search(q Query, limit int) (found []Trace, matches, total int) {
	found = w.all()
	total = len(found)
	id, _ := trace.TraceIDFromHex(strings.ToLower(q.Text))
	found = slices.DeleteFunc(found, func(t Trace) bool { return !q.matches(t, id) })
	slices.SortFunc(found, func(a, b Trace) int { return b.Start.Compare(a.Start) })
	return found[:min(len(found), limit)], len(found), total
}

func (q Query) matches(t Trace, id trace.TraceID) bool {
	if q.Failed && !t.Failed || q.Healthy && t.Failed || t.Duration() < q.AtLeast {
		return false
	}
	has := func(match func(*Span) bool) bool { return slices.ContainsFunc(t.Spans, match) }
	return (q.Type == "" || has(func(s *Span) bool { return s.Text(telemetry.KeyType) == q.Type })) &&
		(q.Queue == "" || has(func(s *Span) bool { return s.Queue() == q.Queue || s.usualQueue() == q.Queue })) &&
		(!q.LinksTo.IsValid() || has(func(s *Span) bool { return slices.Contains(s.Links, q.LinksTo) })) &&
		(q.Text == "" || t.ID == id || has(func(s *Span) bool {
			return s.Text(telemetry.KeyKey) == q.Text || s.Text(telemetry.KeyID) == q.Text ||
				strings.Contains(s.Text(telemetry.KeyType), q.Text) || strings.Contains(s.Name, q.Text)
		}))
}
