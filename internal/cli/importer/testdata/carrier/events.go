// Package events is the contract of "Carrier", from its AsyncAPI file.
package events

import (
	"time"

	"github.com/millrace/millrace/framework"
)

// CarrierEventsTopic is on the exchange carrier/events.
var CarrierEventsTopic = framework.Wildcard("carrier.events", ParcelMoved{}, ParcelLost{}).
	WithExchange(framework.Exchange{Name: "carrier/events", Existing: true})

// ScannedTopic is on the exchange carrier/events.
var ScannedTopic = framework.Wildcard("carrier.events", Scanned{}).
	WithExchange(framework.Exchange{Name: "carrier/events", Existing: true})

// CarrierPickupsTopic is on the queue carrier:pickups.
var CarrierPickupsTopic = framework.WorkQueue("carrier.pickups", Pickup{}).
	WithQueue(framework.Queue{Name: "carrier:pickups", Existing: true})

// ParcelMoved is the event "parcel.moved". A parcel has moved. */ //go:generate false +build
// ignore func init() { panic("`") }
type ParcelMoved struct {
	Id             string           `json:"id"`
	IdField        *int64           `json:"ID,omitempty"`
	At             time.Time        `json:"at"`
	EventTypeField *string          `json:"eventType,omitempty"`
	State          ParcelMovedState `json:"state"`
	To             Address          `json:"to"`
	From           *Address         `json:"from,omitempty"`
	// Weight: In kilograms.
	Weight  *float64          `json:"weight"`
	Label   []byte            `json:"label,omitempty"`
	X2ndTry *bool             `json:"2nd-try?,omitempty"`
	Größe   *int64            `json:"größe,omitempty"`
	Field   *string           `json:"-,omitempty"`
	Tags    map[string]string `json:"tags,omitempty"`
	Within  *Box              `json:"within,omitempty"`
}

// EventType implements [framework.Event].
func (ParcelMoved) EventType() string { return "parcel.moved" }

// ParcelMovedState has the values below, and any that its sender adds later.
type ParcelMovedState string

// The values of ParcelMovedState.
const (
	ParcelMovedStateInTransit  ParcelMovedState = "in-transit"
	ParcelMovedStateInTransit2 ParcelMovedState = "IN_TRANSIT"
	ParcelMovedStateValue      ParcelMovedState = ""
	ParcelMovedStateSayHi      ParcelMovedState = "say \"hi\""
)

// Address is part of an event. Where it goes 📦
type Address struct {
	City   string   `json:"city"`
	CareOf *Address `json:"care_of,omitempty"`
}

// Box is part of an event.
type Box struct {
	Boxes []Box `json:"boxes,omitempty"`
}

// ParcelLost is the event "parcel.lost".
type ParcelLost struct {
	Id     string   `json:"id"`
	Claim  *float64 `json:"claim,omitempty"`
	Reason any      `json:"reason,omitempty"`
}

// EventType implements [framework.Event].
func (ParcelLost) EventType() string { return "parcel.lost" }

// Scanned is the event "scanned".
type Scanned []int32

// EventType implements [framework.Event].
func (Scanned) EventType() string { return "scanned" }

// Pickup is the event "pickup".
type Pickup struct {
	City   string   `json:"city"`
	CareOf *Address `json:"care_of,omitempty"`
}

// EventType implements [framework.Event].
func (Pickup) EventType() string { return "pickup" }
