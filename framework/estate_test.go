package framework_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/framework"
)

func TestAnExistingQueueIsReadAsItIsAndItsFailuresStayInTheStore(t *testing.T) {
	t.Parallel()
	for name, order := range map[string]framework.SubscribeOption{"ordered": {}, "unordered": framework.Unordered()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := rabbitSystem(t)
			client := s.client(t)
			var seen journal
			var mended atomic.Bool
			module := framework.Subscribe(orders, "mail", order, quickRetry(2), framework.DefaultType(Paid{}),
				framework.UseQueue(framework.Queue{Name: "Legacy:Mail/eu", Existing: true}),
				framework.OnFunc(func(ctx context.Context, e Paid) error {
					if e.Order == "bad" && !mended.Load() {
						return errors.New("no such address")
					}
					return seen.paid(ctx, e)
				}))
			a := s.start(t, module)
			require.Error(t, a.Ready(t.Context()))
			eventually(t, func(c *assert.CollectT) {
				assert.Contains(c, a.log.String(), "queue Legacy:Mail/eu: it does not exist")
			})
			_, err := client.QueueDeclare("Legacy:Mail/eu", true, false, false, false, amqp.Table{"x-max-priority": 5})
			require.NoError(t, err)
			for _, order := range []string{"bad", "good"} {
				require.NoError(t, client.Publish("", "Legacy:Mail/eu", false, false, amqp.Publishing{Body: fmt.Appendf(nil, `{"order":%q}`, order)}))
			}
			seen.await(t, 1)

			operator := s.start(t, framework.Passive())
			poisoned := operator.awaitPoisoned("Legacy:Mail/eu", 1)[0]
			assert.Equal(t, []any{2, ""}, []any{poisoned.Attempts, poisoned.Type})
			mended.Store(true)
			_, err = operator.operator.Redrive(t.Context(), "Legacy:Mail/eu", framework.Filter{All: true})
			require.NoError(t, err)
			assert.Equal(t, []string{"paid good", "paid bad"}, seen.await(t, 2))
			for _, queue := range []string{"Legacy:Mail/eu.poison", "orders.mail", "millrace.orphans"} {
				_, err = s.client(t).QueueDeclarePassive(queue, true, false, false, false, nil)
				assert.ErrorContains(t, err, "NOT_FOUND")
			}
		})
	}
}

func TestADescribedTopologyIsTheOneThatItsOwnersDeclare(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	topic := orders.WithExchange(framework.Exchange{Name: "Shop.Orders", Arguments: map[string]any{"alternate-exchange": "spare"}})
	var seen journal
	a := s.start(t, framework.Subscribe(topic, "mail", framework.OnFunc(seen.paid),
		framework.UseQueue(framework.Queue{Name: "mail-q", Classic: true, Arguments: map[string]any{"x-max-length": 1000}})))
	client := s.client(t)
	require.NoError(t, client.ExchangeDeclare("Shop.Orders", amqp.ExchangeFanout, true, false, false, false, amqp.Table{"alternate-exchange": "spare"}))
	_, err := client.QueueDeclare("mail-q", true, false, false, false, amqp.Table{"x-max-length": int32(1000)})
	require.NoError(t, err)

	a.send(topic, Paid{Order: "a"})
	seen.await(t, 1)
	// Another process has the layout only as the store keeps it.
	sent, err := s.start(t, framework.Passive()).operator.Replay(t.Context(), "mail-q", time.Now().Add(-time.Hour), time.Now())
	require.NoError(t, err)
	assert.Len(t, seen.await(t, 1+sent), 2)

	err = s.beside(t).wire(t, framework.Subscribe(topic, "mail", framework.OnFunc(seen.paid), framework.UseQueue(framework.Queue{Name: "mail-q"}))).Start(t.Context())
	require.ErrorContains(t, err, "mail-q")
	assert.ErrorContains(t, err, "describe the queue as Existing")
}

func TestForeignMessagesKeepTheOrderOfTheirKeys(t *testing.T) {
	t.Parallel()
	byHeader := framework.KeyBy(func(m framework.RawMessage) string {
		if m.Headers["customer"] == "" {
			panic("no customer")
		}
		return m.Headers["customer"]
	})
	for name, options := range map[string][2]framework.SubscribeOption{"EventKey": {}, "KeyBy": {byHeader}, "partitions": {byHeader, framework.Partitions(3)}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := rabbitSystem(t)
			var m mailer
			a := s.start(t, m.module(options[0], options[1], framework.DefaultType(Paid{})))
			client := s.client(t)
			send := func(customer, body string) {
				require.NoError(t, client.Publish("orders", "", false, false, amqp.Publishing{Headers: amqp.Table{"customer": customer}, Body: []byte(body)}))
			}
			send("a", `{"order":"a","note":"bad address"}`)
			send("a", `{"order":"a"}`)
			send("b", `{"order":"b"}`)
			a.await("orders.mail", func(s framework.Status) bool { return s.HeldMessages == 1 && s.Poisoned == 1 })
			assert.Equal(t, []string{"paid b"}, m.await(t, 1))
			if name != "EventKey" {
				send("", `{"order":"c"}`)
				assert.Contains(t, a.awaitPoisoned("orders.mail", 2)[1].Cause, "panic: no customer")
			}
		})
	}
}

func TestTailSeesWhatSubscriptionsStillGet(t *testing.T) {
	everyTransport(t, func(t *testing.T, s system) {
		var handled, tailed journal
		a := s.start(t, framework.Subscribe(orders, "mail", framework.OnFunc(handled.paid), framework.Unordered()))
		errEnough, ended := errors.New("enough"), make(chan error, 1)
		operator := s.start(t, framework.Passive()).operator
		go func() {
			ended <- operator.Tail(t.Context(), "orders", func(event framework.Logged) error {
				tailed.add("%s %s", event.Type, event.Key)
				return errEnough
			})
		}()
		sent := 0
		eventually(t, func(c *assert.CollectT) {
			if len(tailed.all()) == 0 {
				require.NoError(c, a.publisher.Publish(t.Context(), orders, Paid{Order: "a"}))
				sent++
				c.Errorf("nothing is seen yet")
			}
		})
		require.ErrorIs(t, receive(t, ended), errEnough)
		assert.Equal(t, []string{"order.paid a"}, tailed.all())
		assert.Len(t, handled.await(t, sent), sent)
	})
}

func TestTopicsThatShareAnExchangeLoseNothing(t *testing.T) {
	t.Parallel()
	shared := framework.Exchange{Name: "events"}
	first, second := orders.WithExchange(shared), ledger.WithExchange(shared)
	t.Run("plain", func(t *testing.T) { shareAnExchange(t, first, second) })
	t.Run("packed", func(t *testing.T) { shareAnExchange(t, first.Packed(), second.Packed()) })
}

func shareAnExchange(t *testing.T, first, second *framework.Topic) {
	t.Parallel()
	s := rabbitSystem(t)
	var seen journal
	note := framework.Raw(func(msg *message.Message) error {
		seen.add("%s", msg.Payload)
		return nil
	})
	a := s.start(t, framework.Subscribe(first, "mail", note), framework.Subscribe(second, "books", note))
	var want []string
	require.NoError(t, a.db.Transact(t.Context(), func(ctx context.Context, _ framework.Tx) (err error) {
		for i := range 20 {
			m := framework.RawMessage{Type: []string{"note", ""}[i/10], Body: fmt.Append(nil, i)}
			err = errors.Join(err, a.publisher.PublishRaw(ctx, []*framework.Topic{first, second}[i%2], m))
			want = append(want, string(m.Body), string(m.Body))
		}
		return err
	}))
	a.awaitQuiet("orders.mail")
	a.awaitQuiet("ledger.books")
	assert.ElementsMatch(t, want, seen.await(t, len(want)))
}

func TestTailingAnUnknownTopicDoesNotMisleadTheRelay(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	a := s.start(t)
	require.ErrorIs(t, a.operator.Tail(t.Context(), "orders", nil), framework.ErrNotFound)
	var seen journal
	s.beside(t).start(t, framework.Subscribe(orders, "mail", framework.Unordered(), framework.OnFunc(seen.paid)))
	a.publish(Paid{Order: "a"})
	assert.Equal(t, []string{"paid a"}, seen.await(t, 1))
}

func TestACorrectionIsNotReadInTheEncodingOfTheOriginal(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	var seen journal
	a := s.start(t, framework.Subscribe(orders, "mail", framework.Unordered(), framework.OnFunc(seen.paid)))
	client := s.client(t)
	originals := []amqp.Publishing{{ContentType: "application/json; charset=ISO-8859-1"}, {ContentEncoding: "Cp1252"}, {ContentEncoding: "gzip"}}
	for _, p := range originals {
		p.Type, p.Body = "order.paid", []byte("{")
		require.NoError(t, client.Publish("orders", "", false, false, p))
	}
	for i, failed := range a.awaitPoisoned("orders.mail", len(originals)) {
		require.NoError(t, a.operator.RedriveCorrected(t.Context(), "orders.mail", failed.ID, []byte(`{"order":"café"}`)))
		require.Equal(t, "paid café", seen.await(t, i+1)[i])
	}
}
