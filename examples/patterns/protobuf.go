package main

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/millrace/millrace/examples/patterns/sensorpb"
	"github.com/millrace/millrace/framework"
)

// protobufCodec suits any topic whose events are all generated messages.
type protobufCodec struct{}

func (protobufCodec) ContentType() string { return "application/x-protobuf" }

func (protobufCodec) Marshal(event framework.Event) ([]byte, error) {
	return proto.Marshal(event.(proto.Message))
}

func (protobufCodec) Unmarshal(body []byte, into framework.Event) error {
	return proto.Unmarshal(body, into.(proto.Message))
}

var readings = framework.Fanout("readings", &sensorpb.Reading{}).WithCodec(protobufCodec{})

func protobuf(ctx context.Context, d *demo) error {
	publisher, err := d.start(ctx, "greenhouse", framework.Subscribe(readings, "display",
		framework.OnFunc(func(ctx context.Context, r *sensorpb.Reading) error {
			delivery, _ := framework.DeliveryFrom(ctx)
			d.report("%s is at %.1f degrees, sent as %s", r.GetSensor(), r.GetCelsius(), delivery.ContentType)
			return nil
		})))
	if err != nil {
		return err
	}
	if err := publisher.Publish(ctx, readings, &sensorpb.Reading{Sensor: "roof", Celsius: 21.5}); err != nil {
		return err
	}
	return d.await(ctx, 1)
}
