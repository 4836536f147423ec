package relay

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/millrace/millrace/framework/driver"
)

// topicsKind is where the shapes of topics are kept, by name. A logged event has only
// its topic's name, and any process of the store may come to send it.
const topicsKind = "topics"

// Saved is what a store knows of a topic. It is stored as JSON.
type Saved struct {
	Topic driver.Topic `json:"topic"`
	// Produced means that its producer has saved it, whose word counts over a subscriber's.
	Produced bool `json:"produced,omitempty"`
	// Known is false if nobody has saved it. It is then the usual fanout.
	Known bool `json:"-"`

	record driver.Record
}

// LoadTopic returns what the store knows of a topic.
func LoadTopic(ctx context.Context, store driver.Store, name string) (Saved, error) {
	record, err := store.Records(topicsKind).Get(ctx, name)
	saved := Saved{Topic: driver.Topic{Name: name}, Known: record.Revision > 0, record: record}
	if err == nil && saved.Known {
		err = json.Unmarshal(record.Body, &saved)
	}
	if err != nil {
		return saved, fmt.Errorf("read the shape of topic %s: %w", name, err)
	}
	return saved, nil
}

// SaveTopic records a topic's shape, as its producer or a subscriber has it.
func SaveTopic(ctx context.Context, store driver.Store, topic driver.Topic, produced bool) error {
	body, err := json.Marshal(Saved{Topic: topic, Produced: produced})
	for err == nil {
		var old Saved
		if old, err = LoadTopic(ctx, store, topic.Name); err != nil || old.Produced && !produced || bytes.Equal(old.record.Body, body) {
			break
		}
		if err = store.Records(topicsKind).Put(ctx, topic.Name, old.record.Revision, body); errors.Is(err, driver.ErrConflict) {
			err = nil // a replica has started at the same time
		}
	}
	return err
}

// Same reports whether two shapes are equal once they have been stored.
func Same(a, b driver.Topic) bool {
	first, errFirst := json.Marshal(a)
	second, errSecond := json.Marshal(b)
	return errFirst == nil && errSecond == nil && bytes.Equal(first, second)
}
