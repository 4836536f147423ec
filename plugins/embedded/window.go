package embedded

import (
	"context"
	"sync"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/shelving"
)

// window tracks the logged events that are delivered and not acknowledged.
type window struct {
	room chan struct{}

	mu      sync.Mutex
	open    map[int64]struct{}
	through int64
}

func newWindow(start int64) *window {
	return &window{room: make(chan struct{}, driver.Prefetch-shelving.Share), open: map[int64]struct{}{}, through: start}
}

// enter waits for room for one more event, and returns its acknowledgement.
func (w *window) enter(ctx context.Context, position int64) (ack func(), err error) {
	select {
	case w.room <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.open[position], w.through = struct{}{}, position
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if _, ok := w.open[position]; ok {
			delete(w.open, position)
			<-w.room
		}
	}, nil
}

func (w *window) pass(through int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.through = through
}

// settled is the position up to which everything is acknowledged.
func (w *window) settled() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	position := w.through
	for open := range w.open {
		position = min(position, open-1)
	}
	return position
}
