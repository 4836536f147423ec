package interoptest

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/millrace/millrace/framework"
)

const zurich = `{"account":"Zürich","cents":5}`

// typed is a payment that says what it is in the type property.
func typed(contentType, contentEncoding, body string) amqp.Publishing {
	return amqp.Publishing{Type: "payment.made", ContentType: contentType, ContentEncoding: contentEncoding, Body: []byte(body)}
}

func binary(prefix, source, id string) amqp.Publishing {
	return amqp.Publishing{ContentType: "application/json", Body: []byte(zurich), Headers: amqp.Table{
		prefix + "specversion": "1.0", prefix + "type": "payment.made", prefix + "source": source, prefix + "id": id,
		prefix + "partitionkey": "zh", prefix + "time": "2026-03-01T10:00:00+02:00",
	}}
}

func structured(members string) amqp.Publishing {
	return amqp.Publishing{ContentType: "application/cloudevents+json; charset=UTF-8", Body: []byte(
		`{"specversion":"1.0","type":"payment.made","source":"/till","partitionkey":"zh","time":"2026-03-01T10:00:00+02:00",` + members + `}`)}
}

func zipped(t *testing.T, m amqp.Publishing, contentEncoding string) amqp.Publishing {
	var body bytes.Buffer
	writer := gzip.NewWriter(&body)
	_, err := writer.Write(m.Body)
	require.NoError(t, errors.Join(err, writer.Close()))
	m.Body, m.ContentEncoding = body.Bytes(), contentEncoding
	return m
}

func inUTF16(t *testing.T, m amqp.Publishing, media string) amqp.Publishing {
	body, err := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().Bytes(m.Body)
	require.NoError(t, err)
	m.Body, m.ContentType = body, media+"; charset=UTF-16"
	return m
}

func TestReadingForeignMessages(t *testing.T) {
	t.Parallel()
	url, got := rabbit.VHost(t), newCalls()
	app := start(t, url, newStore(t), framework.Subscribe(payments, "ledger", noting[Payment](got)))
	sender := dial(t, url)
	deliver := func(t *testing.T, m amqp.Publishing) call {
		t.Helper()
		sender.send(t, "payments", "", m)
		return next(t, got)
	}
	want := Payment{Account: "Zürich", Cents: 5}

	t.Run("bodies", func(t *testing.T) {
		const latin = "{\"account\":\"Z\xfcrich\",\"cents\":5}"
		for name, m := range map[string]amqp.Publishing{
			"no content type":         typed("", "", zurich),
			"charset":                 typed("application/json; charset=utf-8", "", zurich),
			"quoted charset":          typed(`Application/JSON;Charset="UTF-8"`, "", zurich),
			"Java's encoding":         typed("application/json", "UTF-8", zurich),
			"labelled as text":        typed("text/plain", "", zurich),
			"byte order mark":         typed("application/json", "", "\ufeff"+zurich+"\r\n"),
			"unknown fields":          typed("", "", `{"account":"Zürich","cents":5,"till":{"number":[1]}}`),
			"Latin-1":                 typed("application/json; charset=ISO-8859-1", "", latin),
			"Latin-1 as the encoding": typed("application/json", "ISO-8859-1", latin),
			"a web name of Latin-1":   typed("application/json", "ISO8859-1", latin),
			"Java's name of 1252":     typed("application/json", "Cp1252", latin),
			"UTF-16":                  inUTF16(t, typed("", "", zurich), "application/json"),
			"gzip":                    zipped(t, typed("", "", zurich), "gzip"),
			"Spring's gzip":           zipped(t, typed("", "", zurich), "gzip:UTF-8"),
		} {
			t.Run(name, func(t *testing.T) { assert.Equal(t, want, deliver(t, m).value) })
		}
	})
	t.Run("64-bit integers", func(t *testing.T) {
		c := deliver(t, typed("", "", `{"cents":-9223372036854775808,"detail":{"id":18446744073709551615}}`))
		assert.Equal(t, Payment{Cents: -1 << 63, Detail: map[string]any{"id": json.Number("18446744073709551615")}}, c.value)
	})
	t.Run("CloudEvents", func(t *testing.T) {
		for id, m := range map[string]amqp.Publishing{
			"underscore": binary("cloudEvents_", "/till", "underscore"),
			"colon":      binary("cloudEvents:", "/till", "colon"),
			"dash":       binary("ce-", "/till", "dash"),
			"structured": structured(`"id":"structured","data":` + zurich),
			"base64":     structured(`"id":"base64","data_base64":"` + base64.StdEncoding.EncodeToString([]byte(zurich)) + `"`),
			"wide":       inUTF16(t, structured(`"id":"wide","data":`+zurich), "application/cloudevents+json"),
			"zipped":     zipped(t, structured(`"id":"zipped","data":`+zurich), "gzip"),
		} {
			t.Run(id, func(t *testing.T) {
				m.Type = "com.example.Envelope" // the attribute counts for more
				c := deliver(t, m)
				assert.Equal(t, []any{want, "/till " + id, "zh", time.Date(2026, 3, 1, 8, 0, 0, 0, time.UTC)}, []any{c.value, c.ID, c.Key, c.Time})
			})
		}
	})
	t.Run("a batch of CloudEvents", func(t *testing.T) {
		first, second := structured(`"id":"first","data":`+zurich), structured(`"id":"second","data":`+zurich)
		c := deliver(t, amqp.Publishing{ContentType: "application/cloudevents-batch+json", Body: fmt.Appendf(nil, "[%s,%s]", first.Body, second.Body)})
		assert.Equal(t, []any{want, "/till first", "/till second"}, []any{c.value, c.ID, next(t, got).ID})
	})
	t.Run("a CloudEvent is known by its source and id", func(t *testing.T) {
		for _, prefix := range []string{"cloudEvents_", "ce-"} {
			// All have one key, so a copy that got through would come before the next.
			for _, source := range []string{"/north", "/north", "/south"} {
				m := binary(prefix, source, prefix+"1")
				m.MessageId = prefix + "1"
				sender.send(t, "payments", "", m)
			}
			assert.Equal(t, []string{"/north " + prefix + "1", "/south " + prefix + "1"}, []string{next(t, got).ID, next(t, got).ID})
		}
	})
	t.Run("equal bodies without an id are two messages", func(t *testing.T) {
		first, second := deliver(t, typed("", "", zurich)), deliver(t, typed("", "", zurich))
		assert.NotEqual(t, first.ID, second.ID)
	})
	t.Run("traceparent", func(t *testing.T) {
		traceOf := func(header any) string {
			m := typed("", "", zurich)
			m.Headers = amqp.Table{"traceparent": header}
			c := deliver(t, m)
			assert.True(t, c.trace.IsValid())
			return c.trace.String()
		}
		assert.Equal(t, traceID, traceOf(traceparent))
		assert.Equal(t, traceID, traceOf([]byte(traceparent)), "as bytes")
		for _, malformed := range []any{"", "00-" + traceID, "ff" + traceparent[2:], "00-" + traceID + "-0000000000000000-01", int32(7)} {
			assert.NotEqual(t, traceID, traceOf(malformed), "%v", malformed)
		}
	})
	t.Run("what cannot be read is poisoned", func(t *testing.T) {
		causes := map[string]string{}
		for id, c := range map[string]struct {
			m     amqp.Publishing
			cause string
		}{
			"no type":       {amqp.Publishing{Body: []byte(zurich)}, "no event type"},
			"no CloudEvent": {amqp.Publishing{ContentType: "application/cloudevents+json", Body: []byte("[")}, "no event type"},
			"text":          {typed("text/plain", "", "five francs"), "invalid character"},
			"not UTF-8":     {typed("", "", "{\"account\":\"Z\xfcrich\"}"), "not UTF-8"},
			"odd encoding":  {typed("", "br", zurich), `"br" is neither`},
			"too large":     {typed("", "", `{"cents":9223372036854775808}`), "cannot unmarshal number"},
		} {
			c.m.MessageId, causes[id] = id, c.cause
			sender.send(t, "payments", "", c.m)
		}
		for _, failed := range app.poisoned(t, "payments.ledger", len(causes)) {
			assert.Contains(t, failed.Cause, causes[failed.ID], failed.ID)
			assert.Equal(t, 1, failed.Attempts)
		}
		assert.Empty(t, got)
	})
}

func TestKeyByKeepsOrderThroughARetry(t *testing.T) {
	t.Parallel()
	url, got, release := rabbit.VHost(t), newCalls(), make(chan struct{})
	book := func(ctx context.Context, p Payment) error {
		select {
		case <-release:
		default:
			if p.Cents == 1 {
				return framework.RetryAfter(tick, errors.New("not yet"))
			}
		}
		got.note(ctx, p.Cents)
		return nil
	}
	start(t, url, newStore(t),
		framework.Subscribe(payments, "ledger",
			framework.OnFunc(book),
			framework.DefaultType(Payment{}),
			framework.KeyBy(func(m framework.RawMessage) string { return m.Headers["tenant"] }),
		),
	)
	of := func(tenant int32, body string) amqp.Publishing {
		return amqp.Publishing{Headers: amqp.Table{"tenant": tenant}, Body: []byte(body)}
	}
	dial(t, url).send(t, "payments", "", of(7, `{"cents":1}`), of(7, `{"cents":2}`), of(8, `{"cents":3}`))
	other := next(t, got)
	assert.Equal(t, []any{"8", int64(3)}, []any{other.Key, other.value}, "another key goes on")
	close(release)
	assert.Equal(t, []any{int64(1), int64(2)}, []any{next(t, got).value, next(t, got).value})
}
