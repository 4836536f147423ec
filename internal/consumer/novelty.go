package consumer

import (
	"context"
	"errors"
	"sync"

	"github.com/millrace/millrace/framework/driver"
)

// novelty spares most messages the question to the inbox before their handler runs. An
// ordered shift is alone in adding to its inbox and holds, and new ids sort by time. So
// while no line is held, an id past all that it has dealt with is in neither.
type novelty struct {
	mu sync.Mutex
	// known is false for a shift that is not alone.
	known bool
	// asked means that a message has come since the store was last read.
	asked  bool
	newest string
	held   bool
	// parks counts the calls to hold, and parking the writes that are under way.
	parks, parking int
}

// load reads the store, before any message runs.
func (n *novelty) load(ctx context.Context, inbox driver.Inbox, holds driver.Holds) error {
	// A message moves from the holds to the inbox, so they are read in that order.
	lines, errHolds := holds.List(ctx, "", 1)
	newest, errInbox := inbox.Newest(ctx)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.known, n.newest, n.held = true, newest, len(lines) > 0
	return errors.Join(errHolds, errInbox)
}

func (n *novelty) isNew(id string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.asked = true
	return n.known && !n.held && id > n.newest && driver.SortsByTime(id)
}

// pass records an id whose attempt is ending.
func (n *novelty) pass(id string) {
	if driver.SortsByTime(id) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.newest = max(n.newest, id)
	}
}

// hold says that a line is held, and adds to the number of writes to the holds that are under way.
func (n *novelty) hold(writes int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.held, n.parks, n.parking = true, n.parks+1, n.parking+writes
}

// recheck notices that the last held line has gone. An operator may have released some,
// whose ids are then in the inbox.
func (n *novelty) recheck(ctx context.Context, inbox driver.Inbox, holds driver.Holds) {
	n.mu.Lock()
	due, parks := n.held && n.asked && n.parking == 0, n.parks
	n.asked = false
	n.mu.Unlock()
	var now novelty
	if !due || now.load(ctx, inbox, holds) != nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.newest, n.held = max(n.newest, now.newest), now.held || n.parks != parks
}
