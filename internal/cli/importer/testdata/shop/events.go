// Package events is the contract of "shop", from its AsyncAPI file.
package events

import (
	"errors"
	"time"

	"github.com/millrace/millrace/framework"
)

// Topic is on the exchange orders.
var Topic = framework.Fanout("orders",
	OrderPaid{},
	framework.Upcast(upcastOrderPaidV1),
	OrderPlaced{},
)

// OrderPaid is the event "order.paid".
type OrderPaid struct{}

// EventType implements [framework.Event].
func (OrderPaid) EventType() string { return "order.paid" }

// EventVersion implements [framework.Versioned].
func (OrderPaid) EventVersion() int { return 2 }

// OrderPaidV1 is the event "order.paid". This is an earlier version.
type OrderPaidV1 struct {
	Cents int32 `json:"Cents"`
}

// EventType implements [framework.Event].
func (OrderPaidV1) EventType() string { return "order.paid" }

// upcastOrderPaidV1 is yours to write. Its error poisons an event, which can be redriven later.
func upcastOrderPaidV1(OrderPaidV1) (next OrderPaid, err error) {
	return next, errors.New("upcastOrderPaidV1 is not written yet")
}

// OrderPlaced is the event "order.placed".
type OrderPlaced struct {
	Lines []*Line          `json:"lines"`
	First *Line            `json:"first,omitempty"`
	At    time.Time        `json:"at"`
	Count uint64           `json:"count,string"`
	Small *int8            `json:"small"`
	Ratio *float32         `json:"ratio,omitempty"`
	Blobs map[int64][]byte `json:"blobs"`
	Point [2]float64       `json:"point"`
	Raw   any              `json:"raw"`
	Nest  Nest             `json:"nest"`
	Field bool             `json:"-,"`
	Ref   string           `json:"$ref"`
}

// EventType implements [framework.Event].
func (OrderPlaced) EventType() string { return "order.placed" }

// Line is part of an event.
type Line struct {
	Parts []Line       `json:"parts,omitempty"`
	Order *OrderPlaced `json:"order"`
}

// Nest contains itself.
type Nest map[string]Nest
