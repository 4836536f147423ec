package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wmsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"
	_ "github.com/jackc/pgx/v5/stdlib" // the driver that Millrace uses
)

func pipelineWorkloads() []workload {
	servers := stack{store: onPostgres, broker: true}
	best := outbox{tuning: tuned(16), shards: 16, batch: 1000, poll: 10 * time.Millisecond}
	return []workload{
		{"pipeline", "32 writers append to PostgreSQL; relay; RabbitMQ; two deduplicating handlers insert a row each", []side{
			{"millrace", 48_000, millraceLedger(servers, 0, nil)},
			{"watermill tuned", 9_600, best.ledger},
			{"watermill preset", 1_600, outbox{tuning: preset(), shards: 1}.ledger},
		}},
		{"latency", "pipeline at 500 events/s: the 99th percentile from an append to the commit of its last handler", []side{
			{"millrace", 4_000, paced(millraceLedger(servers, 0, nil))},
			{"watermill tuned", 4_000, paced(best.ledger)},
		}},
	}
}

// outbox is the ledger on stock Watermill. An append is one insert into watermill-sql's
// table, which spares it the check of a stream's version.
type outbox struct {
	tuning
	// Each shard is a table with a forwarder. batch and poll are zero for the preset's.
	shards, batch int
	poll          time.Duration
}

func (o outbox) ledger(ctx context.Context, t *trial) error {
	url, err := t.postgresURL(ctx)
	if err != nil {
		return err
	}
	db, err := sql.Open("pgx", url)
	if err != nil {
		return err
	}
	t.cleanup(db.Close)
	connections := writers + o.shards + 2*o.subscribers
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	if _, err := db.ExecContext(ctx, createBooked+`CREATE TABLE inbox (subscription text, id text, PRIMARY KEY (subscription, id))`); err != nil {
		return err
	}

	handled := newTally(t.events, 2)
	broker, err := o.start(ctx, t, func(subscription string, msg *message.Message) error {
		err := book(db, subscription, msg, handled)
		if err == nil && t.pace != nil {
			return t.pace.note(msg)
		}
		return err
	})
	if err != nil {
		return err
	}
	schema := wmsql.DefaultPostgreSQLSchema{SubscribeBatchSize: o.batch, GeneratePayloadType: func(string) string { return "BYTEA" }}
	table, err := wmsql.NewPublisher(wmsql.BeginnerFromStdSQL(db), wmsql.PublisherConfig{SchemaAdapter: schema}, watermill.NopLogger{})
	if err != nil {
		return err
	}
	shards := make([]message.Publisher, o.shards)
	for i := range shards {
		name := fmt.Sprint("outbox", i)
		shards[i] = forwarder.NewPublisher(table, forwarder.PublisherConfig{ForwarderTopic: name})
		if err := o.forward(ctx, t, db, schema, name, broker); err != nil {
			return err
		}
	}
	err = t.flow(ctx, writers, handled, func(_ context.Context, n int) error {
		return publishSales(shards[n%streams%o.shards], newSale(n%streams, n))
	})
	if err != nil {
		return err
	}
	return t.awaitBooked(ctx, db, 2)
}

// keptOpen is a publisher that several forwarders share.
type keptOpen struct{ message.Publisher }

func (keptOpen) Close() error { return nil }

func (o outbox) forward(ctx context.Context, t *trial, db *sql.DB, schema wmsql.SchemaAdapter, name string, to message.Publisher) error {
	subscriber, err := wmsql.NewSubscriber(wmsql.BeginnerFromStdSQL(db), wmsql.SubscriberConfig{
		SchemaAdapter: schema, OffsetsAdapter: wmsql.DefaultPostgreSQLOffsetsAdapter{}, InitializeSchema: true, PollInterval: o.poll,
	}, watermill.NopLogger{})
	if err != nil {
		return err
	}
	relay, err := forwarder.NewForwarder(subscriber, keptOpen{to}, watermill.NopLogger{}, forwarder.Config{ForwarderTopic: name})
	if err != nil {
		return err
	}
	return t.runRouter(ctx, relay)
}

func book(db *sql.DB, subscription string, msg *message.Message, handled *tally) error {
	var s sale
	if err := json.Unmarshal(msg.Payload, &s); err != nil {
		return err
	}
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	marked, err := tx.Exec(`INSERT INTO inbox VALUES ($1, $2) ON CONFLICT DO NOTHING`, subscription, msg.UUID)
	if err != nil {
		return err
	}
	if fresh, err := marked.RowsAffected(); err != nil || fresh == 0 {
		return err
	}
	_, err = tx.Exec(insertBooked, subscription, s.Serial, s.Cents)
	if err == nil {
		handled.count(s)
	}
	return errors.Join(err, tx.Commit())
}
