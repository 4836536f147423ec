package framework_test

import (
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
)

type xmlCodec struct{}

func (xmlCodec) ContentType() string                               { return "application/xml" }
func (xmlCodec) Marshal(event framework.Event) ([]byte, error)     { return xml.Marshal(event) }
func (xmlCodec) Unmarshal(body []byte, into framework.Event) error { return xml.Unmarshal(body, into) }

// reading has its methods on the pointer, as a generated type has.
type reading struct{ Degrees int }

func (*reading) EventType() string { return "sensor.read" }
func (r *reading) Validate() error {
	if r.Degrees < -273 {
		return errors.New("too cold")
	}
	return nil
}

type sensor struct{ Sum int }

func (s *sensor) Apply(event framework.Event) { s.Sum += event.(*reading).Degrees }

func TestATopicsCodecServesStreamsAndHandlers(t *testing.T) {
	everywhere(t, func(t *testing.T, s system) {
		topic := framework.Fanout("sensors", &reading{}).WithCodec(xmlCodec{})
		var repo *framework.Repository[sensor]
		var seen journal
		a := s.start(t, framework.Aggregate[sensor](topic, "sensor"), fx.Populate(&repo),
			framework.Subscribe(topic, "display", framework.OnFunc(func(ctx context.Context, r *reading) error {
				delivery, _ := framework.DeliveryFrom(ctx)
				seen.add("%d %s", r.Degrees, delivery.ContentType)
				return nil
			})))
		require.NoError(t, repo.Create(t.Context(), "s1", &reading{20}, &reading{1}))
		require.ErrorContains(t, repo.Create(t.Context(), "s2", &reading{-300}), "too cold")
		state, _, err := repo.Load(t.Context(), "s1")
		require.NoError(t, err)
		assert.Equal(t, 21, state.Sum)
		assert.Equal(t, []string{"20 application/xml", "1 application/xml"}, seen.await(t, 2))

		body := []byte("<reading><Degrees>-300</Degrees></reading>")
		require.NoError(t, a.publisher.PublishRaw(t.Context(), topic, framework.RawMessage{Type: "sensor.read", Body: body}))
		assert.Contains(t, a.awaitPoisoned("sensors.display", 1)[0].Cause, "too cold")
	})
}

type audited struct{ Details map[string]any }

func (audited) EventType() string { return "audited" }

func TestAnUntypedFieldKeepsEveryDigit(t *testing.T) {
	topic := framework.Fanout("audit", audited{})
	event, err := topic.Decode(framework.RawMessage{Type: "audited", Body: []byte(`{"Details":{"id":9007199254740993}}`)})
	require.NoError(t, err)
	assert.Equal(t, audited{map[string]any{"id": json.Number("9007199254740993")}}, event)
	_, err = topic.Decode(framework.RawMessage{Type: "audited", Body: []byte(`{} {}`)})
	assert.ErrorContains(t, err, "after its first JSON value")
}
