package rabbitmq

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/framework/driver"
)

// A message that a full queue refuses is an outage and never a success. Other
// topics go on, and so does this one once there is room.
func TestRefusedMessageIsAnOutage(t *testing.T) {
	t.Parallel()
	url, stock := rabbit.VHost(t), driver.Subscription{Topic: "stock", Name: "email"}
	tr, ch := open(t, url, stock), otherClient(t, url)
	require.NoError(t, tr.DeclareTopic(t.Context(), driver.Topic{Name: "orders"}))
	_, err := ch.QueueDeclare("full", true, false, false, false, amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	require.NoError(t, err)
	require.NoError(t, ch.QueueBind("full", "", "orders", false, nil))

	publish(t, tr, event("fits"))
	for range 3 {
		_, err = tr.Publish(t.Context(), event("refused"))
		require.ErrorIs(t, err, driver.ErrUnavailable)
		require.ErrorContains(t, err, "a queue may be full")
	}
	publish(t, tr, driver.Message{ID: "other topic", Topic: "stock"})

	require.Equal(t, "fits", fetch(t, ch, "full").MessageId)
	publish(t, tr, event("after"))
}

// The relay sends again only what is named. With all of a page named, a queue that has
// room for part of it would get that part without end.
func TestARefusedPackNamesOnlyItsOwnEvents(t *testing.T) {
	t.Parallel()
	url := rabbit.VHost(t)
	tr, ch := open(t, url), otherClient(t, url)
	require.NoError(t, tr.DeclareTopic(t.Context(), driver.Topic{Name: "orders", Packed: true}))
	_, err := ch.QueueDeclare("full", true, false, false, false, amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	require.NoError(t, err)
	require.NoError(t, ch.QueueBind("full", "", "orders", false, nil))

	messages := events("e", 2*packEvents+1)
	_, err = tr.Publish(t.Context(), messages...)
	require.ErrorIs(t, err, driver.ErrUnavailable)
	require.Equal(t, ids(messages[packEvents:]), ids(driver.Unsent(err, messages)))
}
