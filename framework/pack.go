package framework

import (
	"errors"

	"github.com/millrace/millrace/framework/driver"
)

// Packed returns the topic with packing on: whatever events wait to be sent to the broker
// go as one CloudEvents JSON batch, with no timer. A broker's cost is by the message, so
// this is several times as fast. Each event is still ordered, traced, retried and poisoned
// by itself.
//
// Every Millrace subscription reads packs. Other programs' consumers usually expect one
// event in a message, which is why it is off by default. Only a [Fanout] can be packed.
func (t Topic) Packed() *Topic {
	if t.shape.Packed = true; t.shape.Kind != driver.Fanout {
		return t.refuse(caller(), errors.New("only a Fanout can be packed"))
	}
	return &t
}
