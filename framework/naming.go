package framework

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/millrace/millrace/framework/driver"
)

// namingKind is where a queue's naming is kept.
const namingKind = "naming"

// naming is what renames and removals have done to a queue's name. It is stored as JSON,
// so fields are only ever added.
type naming struct {
	// To is the queue that has taken this one's place.
	To string `json:"to,omitempty"`
	// Diverted means that the broker is ready for the switch to it.
	Diverted bool `json:"diverted,omitempty"`
	// Formerly are the queues that the subscription has had, which may include this one.
	Formerly []string `json:"formerly,omitempty"`
	// Unfinished is the operation that must be run again, as the command's arguments.
	Unfinished string `json:"unfinished,omitempty"`
	// Projected means that a projection of this name has been removed, and has left its tables filled.
	Projected bool `json:"projected,omitempty"`
}

// removal starts the Unfinished of a subscription that is being removed.
const removal = "remove "

func (n naming) removing() bool { return strings.HasPrefix(n.Unfinished, removal) }

// refusal returns why no app may run the queue, or nil.
func (n naming) refusal() error {
	switch {
	case n.Unfinished != "":
		return fmt.Errorf("an operation on it has not finished; run it again: millrace subscriptions %s", n.Unfinished)
	case n.To != "":
		return fmt.Errorf("it has been renamed to %s; run a build that has the new name", n.To)
	}
	return nil
}

// loadRecord returns the zero T for a record that does not exist.
func loadRecord[T any](ctx context.Context, store driver.Store, kind, key string) (value T, err error) {
	record, err := store.Records(kind).Get(ctx, key)
	if err == nil && record.Revision > 0 {
		err = json.Unmarshal(record.Body, &value)
	}
	return value, err
}

// saveRecord replaces a record whose writers take turns under a lock.
func saveRecord[T any](ctx context.Context, store driver.Store, kind, key string, value T) error {
	record, errGet := store.Records(kind).Get(ctx, key)
	body, errJSON := json.Marshal(value)
	if err := errors.Join(errGet, errJSON); err != nil {
		return err
	}
	return store.Records(kind).Put(ctx, key, record.Revision, body)
}
