package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/plugins/rabbitmq"
)

// The plain side of a pattern acknowledges each message by itself. It sends the same
// message as Millrace, and as a second peer one with its properties and no header.
func patternWorkloads() []workload {
	const key = "sale.made"
	plain := func(w wiring, dress func(*amqp.Publishing)) wiring {
		w.ackEvery, w.dress = 1, dress
		return w
	}
	pair := func(name, about string, ours func(context.Context, *trial) error, theirs wiring) workload {
		return workload{"pattern-" + name, about, []side{
			{"millrace", 40_000, ours},
			{"amqp091", 40_000, plain(theirs, asMillrace).run},
			{"amqp091, no headers", 40_000, plain(theirs, described).run},
		}}
	}
	one, jobs := subscriptions()[:1], wiring{key: "sales", queues: []string{"sales"}}
	worker := jobs
	worker.prefetch = 64
	return []workload{
		pair("work", "64 publishers and a worker with 64 jobs in hand, on a quorum queue",
			millraceOn(framework.WorkQueue("sales", sale{}), 1, one), worker),
		pair("direct", "64 publishers and two quorum queues behind a direct exchange",
			millraceOn(framework.Direct("sales", sale{}), 1, subscriptions(), framework.Unordered(), framework.Bind(key)),
			wiring{kind: amqp.ExchangeDirect, key: key, binding: key, queues: subscriptions()}),
		pair("topic", "the same behind a topic exchange",
			millraceOn(framework.Wildcard("sales", sale{}), 1, subscriptions(), framework.Unordered(), framework.Bind("sale.*")),
			wiring{kind: amqp.ExchangeTopic, key: key, binding: "sale.*", queues: subscriptions()}),
		pair("broadcast", "64 publishers and two exclusive queues",
			millraceOn(salesTopic(), 1, subscriptions(), framework.Broadcast()),
			wiring{kind: amqp.ExchangeFanout, queues: []string{"", ""}}),
		{"pattern-pull", "a job connects, takes what waits in a quorum queue, and leaves", []side{
			{"millrace", 40_000, pull(plain(jobs, asMillrace), millracePull)}, {"amqp091", 40_000, pull(plain(jobs, asMillrace), plain(worker, nil).pull)},
		}},
		{"pattern-request", "64 callers and a server that has 64 requests in hand", []side{
			{"millrace", 40_000, millraceRequests}, {"amqp091", 40_000, plainRequests},
		}},
	}
}

// pull fills a queue in the same way for both sides, and times what empties it.
func pull(fill wiring, job func(context.Context, *trial, string, *tally) error) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		url, err := t.vhost(ctx)
		if err != nil {
			return err
		}
		handled := newTally(t.events, 1)
		if err := job(ctx, t, url, handled); err != nil { // which declares the queue
			return err
		}
		send, err := fill.publisher(t, url)
		if err == nil {
			err = spread(ctx, 4*publishers, t.events, send)
		}
		if err != nil {
			return err
		}
		if err := t.time(func() error { return job(ctx, t, url, handled) }); err != nil {
			return err
		}
		over, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		return handled.wait(over)
	}
}

func millracePull(ctx context.Context, _ *trial, url string, handled *tally) error {
	_, err := framework.Pull(ctx, "bench", rabbitmq.Module(url), silent(), fx.Supply(handled),
		framework.Subscribe(framework.WorkQueue("sales", sale{}), "cron", framework.On((*tally).handle)))
	return err
}

func (w wiring) pull(_ context.Context, t *trial, url string, handled *tally) error {
	visit := &trial{lab: t.lab}
	queue, deliveries, err := w.consume(visit, url, w.queues[0])
	if err == nil && queue.Messages > 0 {
		w.handle(deliveries, queue.Messages, handled)
	}
	return errors.Join(err, visit.end())
}

// requests times requests whose replies are checked as a subscription's events are.
func (t *trial) requests(ctx context.Context, call func(context.Context, sale) (sale, error)) error {
	answered := newTally(t.events, 1)
	return t.flow(ctx, publishers, answered, func(ctx context.Context, n int) error {
		reply, err := call(ctx, newSale(n, n))
		answered.count(reply)
		return err
	})
}

func millraceRequests(ctx context.Context, t *trial) error {
	url, err := t.vhost(ctx)
	if err != nil {
		return err
	}
	echo := framework.NewProcedure[sale, sale]("echo")
	var publisher *framework.Publisher
	_, errServer := t.start(ctx, rabbitmq.Module(url), framework.AnswerFunc(echo, func(_ context.Context, s sale) (sale, error) { return s, nil }))
	_, errCaller := t.start(ctx, rabbitmq.Module(url), fx.Populate(&publisher))
	if err := errors.Join(errServer, errCaller); err != nil {
		return err
	}
	return t.requests(ctx, func(ctx context.Context, s sale) (sale, error) { return echo.Call(ctx, publisher, s) })
}

func plainRequests(ctx context.Context, t *trial) error {
	const replyTo = "amq.rabbitmq.reply-to"
	url, err := t.vhost(ctx)
	if err != nil {
		return err
	}
	server, errServer := t.channel(url)
	caller, errCaller := t.channel(url)
	if err := errors.Join(errServer, errCaller); err != nil {
		return err
	}
	_, errQueue := server.QueueDeclare("echo", true, false, false, false, nil)
	errQos := server.Qos(publishers, 0, false)
	requests, errRequests := server.Consume("echo", "", false, false, false, false, nil)
	replies, errReplies := caller.Consume(replyTo, "", true, false, false, false, nil)
	if err := errors.Join(errQueue, errQos, errRequests, errReplies); err != nil {
		return err
	}
	// Both loops end with their connections, and a failure leaves a call to time out.
	go func() {
		for d := range requests {
			var s sale
			_ = json.Unmarshal(d.Body, &s)
			body, _ := json.Marshal(s)
			_ = server.Publish("", d.ReplyTo, false, false, amqp.Publishing{ContentType: "application/json", CorrelationId: d.CorrelationId, Body: body})
			_ = d.Ack(false)
		}
	}()
	var waiting sync.Map
	go func() {
		for d := range replies {
			if reply, ok := waiting.LoadAndDelete(d.CorrelationId); ok {
				reply.(chan []byte) <- d.Body
			}
		}
	}()
	return t.requests(ctx, func(ctx context.Context, s sale) (reply sale, err error) {
		id, answer := strconv.Itoa(s.Serial), make(chan []byte, 1)
		waiting.Store(id, answer)
		body, _ := json.Marshal(s)
		err = caller.Publish("", "echo", true, false, amqp.Publishing{ContentType: "application/json", CorrelationId: id, ReplyTo: replyTo, Expiration: "30000", Body: body})
		select {
		case body := <-answer:
			return reply, errors.Join(err, json.Unmarshal(body, &reply))
		case <-ctx.Done():
			return reply, fmt.Errorf("no reply: %w", errors.Join(err, ctx.Err()))
		}
	})
}
