package framework

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/feed"
	"github.com/millrace/millrace/internal/partition"
)

// Receipt stands for the events that one piece of work appended. It is URL-safe
// text, so a client can take it to another service, which passes it to
// [Operator.Await]. It shows the events' types and keys to whoever has it.
type Receipt string

type receiptContent struct {
	Log string `json:"log"`
	// Through has, by topic, a position at or after all the events.
	Through map[string]int64 `json:"through"`
	Events  []receiptEvent   `json:"events"`
}

type receiptEvent struct {
	ID    string `json:"id"`
	Topic string `json:"topic"`
	Type  string `json:"type"`
	Key   string `json:"key,omitempty"`
	Route string `json:"route,omitempty"`
}

type receiptKey struct{}

type receiptNotes struct {
	mu     sync.Mutex
	events []receiptEvent
}

// noteForReceipt keeps the last event of each type and key, which stands for those
// before it.
func noteForReceipt(ctx context.Context, messages []driver.Message) {
	notes, ok := ctx.Value(receiptKey{}).(*receiptNotes)
	if !ok {
		return
	}
	notes.mu.Lock()
	defer notes.mu.Unlock()
	for _, m := range messages {
		event, last := receiptEvent{m.ID, m.Topic, m.Type, m.Key, m.Headers[driver.HeaderRoute]}, len(notes.events)-1
		if last >= 0 && m.Key != "" && notes.events[last] == (receiptEvent{notes.events[last].ID, m.Topic, m.Type, m.Key, m.Headers[driver.HeaderRoute]}) {
			notes.events = notes.events[:last]
		}
		notes.events = append(notes.events, event)
	}
}

// Receipt runs work, and returns a receipt for the appends and publishes that it
// made with the context it was given. Call it outside any transaction.
func (p *Publisher) Receipt(ctx context.Context, work func(ctx context.Context) error) (Receipt, error) {
	store := p.engine.store
	if store == nil {
		return "", fmt.Errorf("a receipt: %w", errNoStore)
	}
	if store.Querier(ctx) != Tx(store.Pool()) {
		return "", errors.New("a receipt is for committed events: call Transact inside Receipt, not the reverse")
	}
	notes := &receiptNotes{}
	if err := work(context.WithValue(ctx, receiptKey{}, notes)); err != nil {
		return "", err
	}
	notes.mu.Lock()
	defer notes.mu.Unlock()
	content := receiptContent{Through: map[string]int64{}, Events: notes.events}
	var err error
	content.Log, err = store.LogID(ctx)
	for _, event := range notes.events {
		if _, known := content.Through[event.Topic]; !known && err == nil {
			var last driver.Mark
			last, err = store.Last(ctx, event.Topic, math.MaxInt64)
			content.Through[event.Topic] = last.Position
		}
	}
	if err != nil {
		return "", fmt.Errorf("the work is done, but there is no receipt: %w", err)
	}
	text, err := json.Marshal(content)
	return Receipt(base64.RawURLEncoding.EncodeToString(text)), err
}

// Await returns once an ordered subscription of this app has handled those events
// of a receipt that it has handlers for, so that a read of its tables shows them.
// An event that is failing keeps it waiting until ctx ends, or an operator discards it.
func (o *Operator) Await(ctx context.Context, queue string, receipt Receipt) error {
	var content receiptContent
	text, err := base64.RawURLEncoding.DecodeString(string(receipt))
	if err != nil || json.Unmarshal(text, &content) != nil {
		return ErrReceipt
	}
	at := slices.IndexFunc(o.engine.subscriptions, func(s *subscription) bool { return s.Subscription.Queue() == queue })
	if at < 0 || !o.engine.subscriptions[at].Subscription.Ordered {
		return fmt.Errorf("ordered subscription %q in this app: %w", queue, ErrNotFound)
	}
	if err := o.engine.accepting(); err != nil {
		return err
	}
	sub := o.engine.subscriptions[at]
	for _, event := range content.Events {
		if event.Topic != sub.Subscription.Topic || sub.Handlers[event.Type] == nil && sub.Fallback == nil || !sub.layout.Routes(event.Route) {
			continue
		}
		if !isText(event.ID + event.Key) {
			return ErrReceipt
		}
		for wait := 250 * time.Microsecond; ; wait = min(wait*3/2, 50*time.Millisecond) {
			done, err := sub.hasHandled(ctx, driver.Message{ID: event.ID, Key: event.Key}, content)
			if done {
				break
			}
			if err != nil || !again.Sleep(ctx, wait, nil) {
				return fmt.Errorf("wait for %s to handle %s: %w", queue, event.Type, errors.Join(err, ctx.Err()))
			}
		}
	}
	return nil
}

// hasHandled asks the inbox, and then the subscription's progress, since events that
// are handled in bulk or were rolled back leave no mark.
func (s *subscription) hasHandled(ctx context.Context, m driver.Message, receipt receiptContent) (bool, error) {
	store := s.engine.store
	// Progress comes first: an event that it has passed is handled or held by now.
	progress, err := feed.Load(ctx, store, partition.Of(s.Subscription, s.partitions, m))
	if err != nil {
		return false, err
	}
	admission, err := store.Inbox(s.Subscription.Queue()).Admit(ctx, m)
	return admission.Handled || err == nil && !admission.Held && progress.Settled(receipt.Log) >= receipt.Through[s.Subscription.Topic], err
}
