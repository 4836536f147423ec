package main

import (
	"context"
	"errors"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millrace/millrace/framework"
)

type invoice struct {
	Number string `json:"number"`
}

func (invoice) EventType() string { return "invoice.issued" }

// invoices goes by another name on the broker, where Millrace does not declare it.
var invoices = framework.Fanout("invoices", invoice{}).
	WithExchange(framework.Exchange{Name: "ERP_Invoices", Existing: true})

func existing(ctx context.Context, d *demo) error {
	if d.url == "" {
		d.out.Print("only a broker has topology that others own: set AMQP_URL")
		return nil
	}
	// The owner is a program that knows nothing of Millrace.
	owner, err := amqp.Dial(d.url)
	if err != nil {
		return err
	}
	defer owner.Close()
	channel, err := owner.Channel()
	if err != nil {
		return err
	}
	_, err = channel.QueueDeclare("ERP_Archive", true, false, false, false, amqp.Table{"x-max-priority": 5})
	err = errors.Join(err,
		channel.ExchangeDeclare("ERP_Invoices", "fanout", true, false, false, false, nil),
		channel.QueueBind("ERP_Archive", "", "ERP_Invoices", false, nil))
	if err != nil {
		return err
	}

	tell := framework.OnFunc(func(ctx context.Context, i invoice) error {
		delivery, _ := framework.DeliveryFrom(ctx)
		d.report("%s gets invoice %s", delivery.Subscription, i.Number)
		return nil
	})
	_, err = d.start(ctx, "accounts",
		// This queue is the owner's, and is only read.
		framework.Subscribe(invoices, "archive", tell, framework.DefaultType(invoice{}),
			framework.UseQueue(framework.Queue{Name: "ERP_Archive", Existing: true})),
		// This one is declared and bound by Millrace, after the owner's conventions.
		framework.Subscribe(invoices, "ledger", tell, framework.DefaultType(invoice{}),
			framework.UseQueue(framework.Queue{Name: "ERP_Ledger", Classic: true, Arguments: map[string]any{"x-max-priority": 5}})),
	)
	if err != nil {
		return err
	}
	// The owner's message has no id and no type.
	if err := channel.PublishWithContext(ctx, "ERP_Invoices", "", false, false, amqp.Publishing{Body: []byte(`{"number":"A-17"}`)}); err != nil {
		return err
	}
	return d.await(ctx, 2)
}
