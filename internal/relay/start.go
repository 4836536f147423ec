package relay

import (
	"context"
	"strings"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/follow"
)

// The names of cursors. They are stored, so they never change.
const (
	// jobsPrefix, before a work queue's name, says that the embedded transport may have jobs for it.
	jobsPrefix = "jobs/"
	// movedCursor is where the slowest embedded subscription stood, if the relay starts before that.
	movedCursor = "relay-moved"
)

// NoteJobs records that a work queue is used without a broker. Its jobs then last through a
// move to one, also if it has had no worker.
func NoteJobs(ctx context.Context, store driver.Store, queue string) error {
	_, err := store.StartCursor(ctx, jobsPrefix+queue, 0)
	return err
}

// Start returns the relay's position. In a store that has so far served only the
// embedded transport, that is where its slowest subscription stands, so that a move
// to a broker neither skips events nor sends all history again. If a work queue has had
// no worker it is the log's beginning, and only jobs are sent from before that subscription.
func (r *Relay) Start(ctx context.Context) (int64, error) {
	cursors, err := r.Store.Cursors(ctx)
	if position, ok := cursors[follow.RelayCursor]; ok || err != nil {
		return position, err
	}
	slowest, found, unworked := int64(0), false, false
	for name, position := range cursors {
		if strings.HasPrefix(name, follow.QueuePrefix) && (!found || position < slowest) {
			slowest, found = position, true
		} else if queue, ok := strings.CutPrefix(name, jobsPrefix); ok {
			_, worked := cursors[follow.QueuePrefix+queue]
			unworked = unworked || !worked
		}
	}
	if unworked {
		if _, err := r.Store.StartCursor(ctx, movedCursor, slowest); err != nil {
			return 0, err
		}
		slowest = 0
	}
	return r.Store.StartCursor(ctx, follow.RelayCursor, slowest)
}
