package envelope_test

import (
	"encoding/json"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/envelope"
)

func packOf(body string, own bool) driver.Message {
	m := driver.Message{Topic: "orders", Body: []byte(body), Headers: map[string]string{envelope.ContentType: envelope.Batch + "; charset=utf-8"}}
	if own {
		m.Headers[envelope.Packed] = "1"
	}
	return m
}

func TestAnEventComesOutOfAPackAsItWentIn(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	texts := []string{"a", `"\`, "é\u2028<&>", "\x01\n", `{"a":1}`}
	bodies := []string{`{"a": 9007199254740993}`, " {}", "{}\n", "", "null", "text", "\xff\x00", `"\xff"`, "\"\xff\"", `{"a":"<&>\u2028"}`, `1},{"id":"x"`}
	text := func() string { return texts[r.IntN(len(texts))] }
	for range 500 {
		m := driver.Message{ID: text(), Topic: "orders", Type: text(), Time: time.UnixMicro(r.Int64N(4e15)).UTC(), Body: []byte(bodies[r.IntN(len(bodies))])}
		if r.IntN(2) == 0 {
			m.Key, m.Version, m.Place = text(), r.Int64N(9), driver.Place{Log: "log", Position: 7, Previous: driver.Mark{Position: 5, Time: m.Time}}
		}
		for _, name := range []string{"traceparent", text(), envelope.ContentType} {
			if r.IntN(3) == 0 {
				m = m.WithHeaders(map[string]string{name: text()})
			}
		}
		element := envelope.AppendEvent(nil, m)
		var attributes map[string]any
		require.NoError(t, json.Unmarshal(element, &attributes))
		for name, value := range attributes {
			if name != "data" && name != "data_base64" {
				require.Regexp(t, `^[a-z]{1,20}$`, name)
				require.IsType(t, "", value)
			}
		}
		events, ok := envelope.Unpack(packOf("["+string(element)+"]", true))
		require.True(t, ok)
		require.Equal(t, []driver.Message{m}, events)
	}
}

func TestAnotherSendersBatchKeepsItsEventsWhole(t *testing.T) {
	const first = `{"specversion":"1.0","id":"1","source":"/erp","type":"order.paid","partitionkey":"a","region":7,"data":{"order":"a"}}`
	events, ok := envelope.Unpack(packOf("[\n"+first+",\n7]", false))
	require.True(t, ok)
	require.Len(t, events, 2)
	assert.Equal(t, []string{"/erp 1", "order.paid", "a", first}, []string{events[0].ID, events[0].Type, events[0].Key, string(events[0].Body)})
	assert.Empty(t, events[1].Type)

	for _, malformed := range []string{"", "{}", "[" + first} {
		for _, own := range []bool{true, false} {
			_, ok := envelope.Unpack(packOf(malformed, own))
			assert.False(t, ok, malformed)
		}
	}
}
