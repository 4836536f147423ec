package main

import (
	"context"

	"github.com/millrace/millrace/framework"
)

type parcelMoved struct {
	Country string `json:"country"`
	City    string `json:"city"`
	Status  string `json:"status"`
}

func (parcelMoved) EventType() string    { return "parcel.moved" }
func (p parcelMoved) RoutingKey() string { return p.Country + "." + p.City + "." + p.Status }

// parcels is a topic exchange: in a pattern, * stands for one word and # for any number.
var parcels = framework.Wildcard("parcels", parcelMoved{})

func wildcard(ctx context.Context, d *demo) error {
	tell := framework.OnFunc(func(ctx context.Context, _ parcelMoved) error {
		delivery, _ := framework.DeliveryFrom(ctx)
		d.report("%s gets %s", delivery.Subscription, delivery.RoutingKey)
		return nil
	})
	publisher, err := d.start(ctx, "tracking",
		framework.Subscribe(parcels, "france", framework.Bind("fr.#"), tell),
		framework.Subscribe(parcels, "claims", framework.Bind("*.*.lost"), tell),
	)
	if err != nil {
		return err
	}
	err = publisher.Publish(ctx, parcels,
		parcelMoved{"de", "bonn", "delivered"}, parcelMoved{"fr", "lyon", "delivered"},
		parcelMoved{"de", "kiel", "lost"}, parcelMoved{"fr", "nice", "lost"})
	if err != nil {
		return err
	}
	return d.await(ctx, 4)
}
