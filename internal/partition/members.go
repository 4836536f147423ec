package partition

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/envelope"
)

const (
	// ReplicasKind is where the replicas that share a subscription are kept, by queue.
	ReplicasKind = "replicas"

	beatEvery = time.Second
	// deadAfter is how long a silent replica keeps its share.
	deadAfter = 5 * time.Second
)

// Share tells assign, once a second, which place this replica has among those that
// run a subscription. Partition p is for the replica whose place is p mod replicas.
// Locks keep two replicas from one partition while their views differ.
func Share(ctx context.Context, store driver.Store, sub driver.Subscription, assign func(place, replicas int)) {
	m := member{records: store.Records(ReplicasKind), queue: sub.Queue(), id: envelope.NewID(), seen: map[string]sighting{}}
	for live := true; live; live = again.Sleep(ctx, beatEvery, nil) {
		if ids, err := m.beat(ctx, true); err == nil { // during an outage the last share holds
			assign(slices.Index(ids, m.id), len(ids))
		}
	}
	lingering, cancel := again.Linger(ctx, time.Second)
	defer cancel()
	_, _ = m.beat(lingering, false) // failing that, the others wait until it seems dead
}

type member struct {
	records   driver.Records
	queue, id string
	seen      map[string]sighting
}

// sighting is when a replica's count was last seen to change, by this process's
// clock, so that clocks need not agree.
type sighting struct {
	beats int64
	at    time.Time
}

// beat counts this replica's entry up or removes it, and returns the living in order.
func (m member) beat(ctx context.Context, staying bool) ([]string, error) {
	for {
		record, err := m.records.Get(ctx, m.queue)
		beats := map[string]int64{}
		if err == nil && record.Revision > 0 {
			err = json.Unmarshal(record.Body, &beats)
		}
		if err != nil {
			return nil, err
		}
		maps.DeleteFunc(m.seen, func(id string, _ sighting) bool { return beats[id] == 0 })
		for id, count := range beats {
			if m.seen[id].beats != count {
				m.seen[id] = sighting{count, time.Now()}
			} else if id != m.id && time.Since(m.seen[id].at) > deadAfter {
				delete(beats, id)
			}
		}
		if beats[m.id]++; !staying {
			delete(beats, m.id)
		}
		body, err := json.Marshal(beats)
		if err == nil {
			err = m.records.Put(ctx, m.queue, record.Revision, body)
		}
		if !errors.Is(err, driver.ErrConflict) || !again.Sleep(ctx, rand.N(10*time.Millisecond), nil) {
			return slices.Sorted(maps.Keys(beats)), err
		}
	}
}
