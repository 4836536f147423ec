package relay

import (
	"context"
	"errors"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/follow"
)

// rereadAfter bounds how long a relay goes by a shape that another app has since replaced.
const rereadAfter = time.Second

// introductions has, by name, the topics whose shapes the broker has been told. The app
// that runs the relay may not know them.
type introductions map[string]introduction

type introduction struct {
	revision int64
	read     time.Time
	// done is the position up to which the embedded transport has dealt with the topic.
	done int64
}

// refresh makes sure that the broker knows the topics of some messages as the store does.
// With an error it returns the topic that it failed on.
func (known introductions) refresh(ctx context.Context, r *Relay, messages []driver.Message) (string, error) {
	now := time.Now()
	for i := range messages {
		name := messages[i].Topic
		topic, met := known[name]
		if met && now.Sub(topic.read) < rereadAfter {
			continue
		}
		saved, err := LoadTopic(ctx, r.Store, name)
		if err == nil && (!met || saved.record.Revision != topic.revision) {
			var cursors map[string]int64
			cursors, err = r.Store.Cursors(ctx)
			if topic.done = cursors[movedCursor]; saved.Topic.Kind == driver.WorkQueue {
				topic.done = cursors[follow.QueuePrefix+saved.Topic.Queue.Name]
			}
			err = errors.Join(err, r.Broker.DeclareTopic(ctx, saved.Topic))
		}
		if err != nil {
			return name, err
		}
		known[name] = introduction{saved.record.Revision, now, topic.done}
	}
	return "", nil
}

func (known introductions) isDone(m driver.Message) bool {
	return m.Place.Position <= known[m.Topic].done
}
