package framework

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/content"
	"github.com/millrace/millrace/internal/failure"
	"github.com/millrace/millrace/internal/progress"
)

// Failed is a message that a handler failed on, with the account of that failure.
type Failed struct {
	ID   string
	Type string
	Key  string
	// Time is when the event was published.
	Time time.Time
	// Headers and Body are as they were received.
	Headers map[string]string
	Body    []byte

	// Cause is the text of the last error, trimmed to 2 KiB.
	Cause    string
	Attempts int
	FailedAt time.Time
	// TraceID is empty if the message was not traced.
	TraceID string
}

func failedFrom(m driver.Message) Failed {
	record := failure.RecordOf(m)
	return Failed{
		ID: m.ID, Type: m.Type, Key: m.Key, Time: m.Time, Headers: failure.Record{}.On(m).Headers, Body: m.Body,
		Cause: record.Cause, Attempts: record.Attempts, FailedAt: record.At, TraceID: record.TraceID,
	}
}

// Filter selects the poisoned messages that match all its fields that are set.
// The zero Filter lists every message, but redrives and discards none, so that an
// empty selection is harmless.
type Filter struct {
	// All allows a redrive or a discard with no other field set.
	All  bool
	IDs  []string
	Type string
	Key  string
	// Cause matches any part of the cause.
	Cause string
	// Since and Before bound the time of the last failure.
	Since, Before time.Time
}

func (f Filter) isZero() bool {
	return !f.All && len(f.IDs) == 0 && f.Type == "" && f.Key == "" && f.Cause == "" && f.Since.IsZero() && f.Before.IsZero()
}

func (f Filter) matcher() func(driver.Message) bool {
	ids := make(map[string]bool, len(f.IDs))
	for _, id := range f.IDs {
		ids[id] = true
	}
	return func(m driver.Message) bool {
		record := failure.RecordOf(m)
		return (len(ids) == 0 || ids[m.ID]) && (f.Type == "" || f.Type == m.Type) && (f.Key == "" || f.Key == m.Key) &&
			strings.Contains(record.Cause, f.Cause) &&
			!record.At.Before(f.Since) && (f.Before.IsZero() || record.At.Before(f.Before))
	}
}

// sift makes one pass over a poison queue. It gives act the matches of each page,
// and afterwards removes them if remove is set. It returns their number.
func (o *Operator) sift(ctx context.Context, queue string, filter Filter, remove bool,
	act func(driver.Registration, []driver.Message) error,
) (count int, err error) {
	r, err := o.find(ctx, queue)
	if err != nil {
		return 0, err
	}
	if remove && filter.isZero() {
		return 0, errors.New("the filter is empty: name some messages, or set All")
	}
	match := filter.matcher()
	err = o.engine.transport.Sift(ctx, r.Subscription, func(page []driver.Message) (indexes []int, _ error) {
		progress.Add(ctx, len(page))
		var matches []driver.Message
		for i, m := range page {
			if match(m) {
				matches, indexes = append(matches, m), append(indexes, i)
			}
		}
		if len(matches) == 0 {
			return nil, nil
		}
		if err := act(r, matches); err != nil {
			return nil, err
		}
		if count += len(matches); !remove {
			return nil, nil
		}
		return indexes, nil
	})
	if err != nil {
		return count, fmt.Errorf("%s: %w", r.Subscription.PoisonQueue(), err)
	}
	return count, nil
}

// EachPoisoned calls visit for each matching message of a poison queue, in one
// pass and in flat memory, and changes nothing. An error from visit ends the pass.
// Passes over one queue take turns, so visit must not start another.
func (o *Operator) EachPoisoned(ctx context.Context, queue string, filter Filter, visit func(Failed) error) error {
	_, err := o.sift(ctx, queue, filter, false, func(_ driver.Registration, matches []driver.Message) error {
		for _, m := range matches {
			if err := visit(failedFrom(m)); err != nil {
				return err
			}
		}
		return nil
	})
	return err
}

// maxPage is the most entries that one page of a list has.
const maxPage = 1000

func checkPageSize(limit int) error {
	if limit < 1 || limit > maxPage {
		return fmt.Errorf("a page has 1 to %d entries, not %d", maxPage, limit)
	}
	return nil
}

// PoisonPage is a part of a poison queue, oldest failure first.
type PoisonPage struct {
	Messages []Failed
	// Total is the number of matches in the whole queue.
	Total int
	// Next is where the next page starts, or empty after the last.
	Next string
}

// ListPoisoned returns up to limit matching messages, at most 1,000. from is empty
// or the Next of an earlier page. Each call reads the whole queue; to visit all of
// a long one, use [Operator.EachPoisoned].
func (o *Operator) ListPoisoned(ctx context.Context, queue string, filter Filter, from string, limit int) (PoisonPage, error) {
	if err := checkPageSize(limit); err != nil {
		return PoisonPage{}, err
	}
	type placed struct {
		place string
		Failed
	}
	var page PoisonPage
	var first []placed // sorted, with one more than the limit
	err := o.EachPoisoned(ctx, queue, filter, func(f Failed) error {
		page.Total++
		place := f.FailedAt.UTC().Format("20060102T150405.000000000") + "-" + f.ID
		at, _ := slices.BinarySearchFunc(first, place, func(p placed, place string) int { return cmp.Compare(p.place, place) })
		if place >= from && at <= limit {
			first = slices.Insert(first[:min(len(first), limit)], at, placed{place, f})
		}
		return nil
	})
	if err != nil {
		return PoisonPage{}, err
	}
	if len(first) > limit {
		page.Next = first[limit].place
		if page.Next == first[limit-1].place {
			page.Next += "\x00" // past a second copy of the page's last message
		}
	}
	for _, p := range first[:min(len(first), limit)] {
		page.Messages = append(page.Messages, p.Failed)
	}
	return page, nil
}

// ShowPoisoned returns one poisoned message. The error wraps [ErrNotFound] if the
// queue does not have it.
func (o *Operator) ShowPoisoned(ctx context.Context, queue, id string) (Failed, error) {
	page, err := o.ListPoisoned(ctx, queue, Filter{IDs: []string{id}}, "", 1)
	if err != nil {
		return Failed{}, err
	}
	if len(page.Messages) == 0 {
		return Failed{}, errNotPoisoned(queue, id)
	}
	return page.Messages[0], nil
}

func errNotPoisoned(queue, id string) error {
	return fmt.Errorf("message %q in the poison queue of %s: %w", id, queue, ErrNotFound)
}

// Redrive sends the matching messages back to the subscription that failed, and to
// no other, with all their attempts anew. Once one succeeds, the messages held
// behind it follow in order. Redrive returns how many it sent, also with an error.
func (o *Operator) Redrive(ctx context.Context, queue string, filter Filter) (int, error) {
	return o.redrive(ctx, queue, filter, func(*driver.Message) {})
}

// RedriveCorrected redrives one message with another body. The log keeps the
// original event. A body of UTF-8 text is read as such, and any other in the encoding of
// the original.
func (o *Operator) RedriveCorrected(ctx context.Context, queue, id string, body []byte) error {
	if err := (driver.Message{Body: body}).CheckLimits(); err != nil {
		return fmt.Errorf("the corrected message is %w", err)
	}
	count, err := o.redrive(ctx, queue, Filter{IDs: []string{id}}, func(m *driver.Message) { *m = content.Replace(*m, body) })
	if err == nil && count == 0 {
		return errNotPoisoned(queue, id)
	}
	return err
}

func (o *Operator) redrive(ctx context.Context, queue string, filter Filter, correct func(*driver.Message)) (int, error) {
	count, err := o.sift(ctx, queue, filter, true, func(r driver.Registration, matches []driver.Message) error {
		for i := range matches {
			correct(&matches[i])
		}
		unheld, err := o.resetHeads(ctx, r, matches)
		if err != nil {
			return err
		}
		return o.requeue(ctx, r, unheld)
	})
	o.audit(ctx, "messages redriven", queue, count)
	return count, err
}

// resetHeads makes the messages that hold their keys due now, and returns the others.
// History cannot replace a redrive, so one that was lost with a queue would strand its key.
func (o *Operator) resetHeads(ctx context.Context, r driver.Registration, messages []driver.Message) (unheld []driver.Message, err error) {
	if !r.Subscription.Ordered {
		return messages, nil
	}
	queue := r.Subscription.Queue()
	holds := o.engine.store.Holds(queue)
	defer o.wake(queue)
	err = o.engine.store.Transact(o.engine.rig.Clock.Into(ctx), func(ctx context.Context, _ Tx) error {
		unheld = nil
		for _, m := range messages {
			head, held, err := holds.First(ctx, m.Line())
			if err == nil && held && head.Message.ID == m.ID {
				err = holds.SetHead(ctx, failure.Redrive(ctx, m))
			} else {
				unheld = append(unheld, m)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return unheld, err
}

// Discard drops the matching messages for good, and lets the messages held behind
// them run. It returns how many it dropped, also with an error.
func (o *Operator) Discard(ctx context.Context, queue string, filter Filter) (int, error) {
	count, err := o.sift(ctx, queue, filter, true, func(r driver.Registration, matches []driver.Message) error {
		if !r.Subscription.Ordered {
			return nil
		}
		return o.release(ctx, queue, matches...)
	})
	o.audit(ctx, "messages discarded", queue, count)
	return count, err
}

func (o *Operator) audit(ctx context.Context, what, queue string, count int) {
	if count > 0 {
		o.engine.log.InfoContext(ctx, what, "subscription", queue, "count", count)
	}
}
