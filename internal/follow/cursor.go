package follow

import (
	"context"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
)

const (
	// saveEvery bounds the work that is repeated after a crash.
	saveEvery = 200 * time.Millisecond
	// Grace is how long a last write may take once a reader is told to stop.
	Grace = 2 * time.Second
)

// The names of cursors. They are stored, so they never change.
const (
	// RelayCursor is how far the log has been sent to the broker.
	RelayCursor = "relay"
	// LanePrefix, before a topic's name, takes the place of RelayCursor for that topic.
	LanePrefix = "relay/"
	// QueuePrefix, before a queue's name, is how far the embedded transport has
	// had its events acknowledged.
	QueuePrefix = "queue/"
)

// KeepCursor saves position under name whenever it has moved from saved, and
// once more after ctx ends.
func KeepCursor(ctx context.Context, log driver.Log, name string, saved int64, position func() int64) error {
	lingering, cancel := again.Linger(ctx, Grace)
	defer cancel()
	for live := true; live; {
		live = again.Sleep(ctx, again.Tick(saveEvery), nil)
		if now := position(); now != saved {
			if err := log.SaveCursor(lingering, name, now); err != nil {
				return err
			}
			saved = now
		}
	}
	return nil
}
