package framework

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/feed"
	"github.com/millrace/millrace/internal/partition"
	"github.com/millrace/millrace/internal/telemetry"
)

// Logged is an event as its log has it.
type Logged struct {
	// Log is the log's id, and Position the event's place in it.
	Log      string
	Position int64
	ID       string
	Topic    string
	Type     string
	Key      string
	// Version is the event's place in its aggregate's stream, or 0.
	Version int64
	Time    time.Time
	Headers map[string]string
	Body    []byte
	// TraceID is empty if the event was not traced.
	TraceID string
}

// Stream returns up to 512 events, or about 4 MiB, of the aggregates with an id, newest
// first. If before is not 0, they have lower versions than that.
func (o *Operator) Stream(ctx context.Context, id string, before int64) ([]Logged, error) {
	return o.logged(ctx, before, func(before int64) ([]driver.Entry, error) { return o.engine.store.Stream(ctx, id, before) })
}

// Latest is [Operator.Stream] for the whole log, and before is a position.
func (o *Operator) Latest(ctx context.Context, before int64) ([]Logged, error) {
	return o.logged(ctx, before, func(before int64) ([]driver.Entry, error) { return o.engine.store.Latest(ctx, before) })
}

func (o *Operator) logged(ctx context.Context, before int64, read func(before int64) ([]driver.Entry, error)) ([]Logged, error) {
	if err := o.engine.accepting(); err != nil || o.engine.store == nil {
		return nil, err
	}
	if before <= 0 {
		before = math.MaxInt64
	}
	var entries []driver.Entry
	log, err := o.engine.store.LogID(ctx)
	if err == nil {
		entries, err = read(before)
	}
	if err != nil {
		return nil, fmt.Errorf("read the log: %w", err)
	}
	events := make([]Logged, len(entries))
	for i, entry := range entries {
		events[i] = loggedFrom(log, entry.Position, entry.Message)
	}
	return events, nil
}

func loggedFrom(log string, position int64, m driver.Message) Logged {
	return Logged{log, position, m.ID, m.Topic, m.Type, m.Key, m.Version, m.Time, m.Headers, m.Body, telemetry.TraceOf(m)}
}

// Fate is what a subscription has done with an event.
type Fate string

// The fates of an event.
const (
	// FateHandled is also that of an event that an operator has discarded.
	FateHandled  Fate = "handled"
	FateWaiting  Fate = "waiting"
	FateRetrying Fate = "retrying"
	FateHeld     Fate = "held"
	FatePoisoned Fate = "poisoned"
	// FateSkipped means that the subscription has no handler for the event, or began after it.
	FateSkipped Fate = "skipped"
	// FateUnknown is for an unordered subscription, which keeps no record.
	FateUnknown Fate = "unknown"
)

// Fates returns what a subscription has done with each of some events, which may be
// from another service's log.
func (o *Operator) Fates(ctx context.Context, queue string, events ...Logged) ([]Fate, error) {
	r, err := o.find(ctx, queue)
	if err != nil {
		return nil, err
	}
	fates := slices.Repeat([]Fate{FateUnknown}, len(events))
	if o.engine.store == nil {
		return fates, nil
	}
	wanted, err := o.engine.interests(ctx, queue)
	progress := map[driver.Subscription]feed.Progress{}
	for i := 0; i < len(events) && err == nil; i++ {
		event := events[i]
		m := driver.Message{ID: event.ID, Key: event.Key, Version: event.Version, Time: event.Time}
		part := partition.Of(r.Subscription, r.Partitions, m)
		if _, loaded := progress[part]; !loaded {
			progress[part], err = feed.Load(ctx, o.engine.store, part)
		}
		if event.Topic != r.Subscription.Topic || !wanted.All && !slices.Contains(wanted.Types, event.Type) ||
			!r.Subscription.Shape().Routes(event.Headers[driver.HeaderRoute]) {
			fates[i] = FateSkipped
		} else if err == nil {
			fates[i], err = o.fate(ctx, r.Subscription, m, progress[part].Passed(event.Log, event.Position), progress[part].Since)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("subscription %s: %w", queue, err)
	}
	return fates, nil
}

func (o *Operator) fate(ctx context.Context, sub driver.Subscription, m driver.Message, passed bool, since time.Time) (Fate, error) {
	// A message moves from the holds to the inbox, so they are read in that order.
	holds := o.engine.store.Holds(sub.Queue())
	parked, err := holds.Has(ctx, m.ID)
	var head driver.Head
	if err == nil && parked {
		head, _, err = holds.First(ctx, m.Line())
	}
	var admission driver.Admission
	if err == nil {
		admission, err = o.engine.store.Inbox(sub.Queue()).Admit(ctx, m)
	}
	switch {
	case admission.Handled:
		return FateHandled, err
	case !sub.Ordered:
		return FateUnknown, err
	case head.Message.ID == m.ID && head.State == driver.Scheduled:
		return FateRetrying, err
	case head.Message.ID == m.ID:
		return FatePoisoned, err
	case parked:
		return FateHeld, err
	case m.Time.Before(since):
		return FateSkipped, err
	case passed: // in bulk, or so long ago that the inbox has forgotten
		return FateHandled, err
	default:
		return FateWaiting, err
	}
}

// interests are the event types that a subscription handles. They are stored as JSON,
// for operators in other processes.
type interests struct {
	Types []string `json:"types"`
	All   bool     `json:"all,omitempty"`
	// Process names the process that the subscription belongs to, if any.
	Process string `json:"process,omitempty"`
	// Pulled means that it was last run by [Pull].
	Pulled bool `json:"pulled,omitempty"`
}

const interestsKind = "interests"

func (e *engine) interests(ctx context.Context, queue string) (wanted interests, err error) {
	record, err := e.store.Records(interestsKind).Get(ctx, queue)
	if err != nil || record.Revision == 0 {
		return interests{All: true}, err
	}
	err = json.Unmarshal(record.Body, &wanted)
	return wanted, err
}

func (s *subscription) saveInterests(ctx context.Context) error {
	records, queue := s.engine.store.Records(interestsKind), s.Subscription.Queue()
	body, _ := json.Marshal(interests{slices.Sorted(maps.Keys(s.Handlers)), s.Fallback != nil, s.process, s.engine.pulling}) // strings always encode
	record, err := records.Get(ctx, queue)
	if err != nil || string(record.Body) == string(body) {
		return err
	}
	return records.Put(ctx, queue, record.Revision, body)
}
