package roles

import (
	"strconv"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/framework/driver"
)

// Entry is the body of every event. Token names the append that carried it.
type Entry struct {
	Key     int    `json:"key"`
	Version int    `json:"version"`
	Token   uint64 `json:"token"`
}

func (e Entry) entry() Entry { return e }

type event interface {
	framework.Event
	entry() Entry
}

type (
	opened   struct{ Entry }
	credited struct{ Entry }
	debited  struct{ Entry }
	// posted is the follow-up to each of the others.
	posted struct{ Entry }
)

func (opened) EventType() string   { return "account.opened" }
func (credited) EventType() string { return "account.credited" }
func (debited) EventType() string  { return "account.debited" }
func (posted) EventType() string   { return "ledger.posted" }

func (p posted) EventKey() string { return streamID(p.Key) }

func streamID(key int) string { return "account-" + strconv.Itoa(key) }

func accountEvent(e Entry) framework.Event {
	switch {
	case e.Version == 1:
		return opened{e}
	case (e.Key+e.Version)%3 == 0:
		return debited{e}
	default:
		return credited{e}
	}
}

func accounts() *framework.Topic {
	return framework.Fanout("accounts", opened{}, credited{}, debited{})
}
func postings() *framework.Topic { return framework.Fanout("postings", posted{}) }

// sent returns a topic as the run sends it.
func (s Spec) sent(topic *framework.Topic) *framework.Topic {
	if s.Packed {
		return topic.Packed()
	}
	return topic
}

// Queue returns the name of a subscription's queue.
func Queue(subscription string) string { return Queues(subscription, 1)[0] }

// Queues returns the name of a subscription's queue, and then those of any partitions.
func Queues(subscription string, partitions int) []string {
	whole := driver.Subscription{Topic: accounts().Name(), Name: subscription}
	if subscription == Audit {
		whole.Topic = postings().Name()
	}
	names := []string{whole.Queue()}
	if partitions > 1 {
		for _, part := range whole.Split(partitions) {
			names = append(names, part.Queue())
		}
	}
	return names
}
