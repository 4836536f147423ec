package asyncapi_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/catalog"
	"github.com/millrace/millrace/internal/cli/asyncapi"
	"github.com/millrace/millrace/internal/cli/asyncapi/asyncapitest"
	"github.com/millrace/millrace/internal/testenv"
)

const parserVersion = "3.6.6"

type (
	Item struct {
		Parts []Item
		Owner *order
	}
	order struct {
		Items []Item           `json:"items"`
		At    time.Time        `json:"at"`
		Count uint64           `json:"count,string"`
		Blobs map[int16][]byte `json:"yes,omitempty"`
		Any   json.RawMessage  `json:"null"`
		ID    string           `json:"$id"`
		First bool             `json:"default"`
		Kind  string           `json:"discriminator"`
	}
)

func everything(t *testing.T) catalog.App {
	type Item struct{ Other bool }
	placed := asyncapitest.Event(t, "order.placed", struct{}{}, order{})
	odd := asyncapitest.Event(t, "a/b {c} ~", struct{ Item Item }{})
	app := asyncapitest.Producer("shop", odd, placed)
	app.Topics = append(app.Topics,
		catalog.Topic{Topic: driver.Topic{Name: "logs", Kind: driver.Wildcard, Exchange: driver.Exchange{Name: "amq.topic", Existing: true}}, Events: []catalog.Event{odd}},
		catalog.Topic{Topic: driver.Topic{Name: "jobs", Kind: driver.WorkQueue}, Produced: true, ContentType: "application/x-protobuf", Events: []catalog.Event{{Type: "job", Version: 1}}},
		catalog.Topic{Topic: driver.Topic{Name: "raw", Kind: driver.Direct}, Produced: true},
		catalog.Topic{Topic: driver.Topic{Name: "millrace.process.x"}, Produced: true, Internal: true})
	app.Subscriptions = []catalog.Subscription{
		{Topic: "orders", Name: "mail", Queue: "orders.mail", Types: []string{placed.Type}, Ordered: true, Partitions: 4},
		{Topic: "logs", Name: "audit", Queue: "logs.audit", All: true, Layout: &driver.Layout{Bindings: []string{"*.error"}}},
	}
	app.Procedures = []catalog.Procedure{{Name: "quote", Request: placed.Schema, Reply: odd.Schema}}
	return app
}

func TestExportReadsBack(t *testing.T) {
	app := everything(t)
	contract := asyncapitest.Contract(t, app)
	var topics []driver.Topic
	for _, c := range contract.Channels {
		require.NoError(t, c.Err)
		require.Empty(t, c.Notes)
		topics = append(topics, c.Topic)
	}
	require.Equal(t, []driver.Topic{app.Topics[2].Topic, app.Topics[1].Topic, app.Topics[0].Topic, app.Topics[3].Topic}, topics)
	require.Equal(t, "quote", contract.Procedures[0].Name)

	odd, placed := contract.Channels[2].Messages[0], contract.Channels[2].Messages[1]
	require.Equal(t, []bool{false, true}, []bool{odd.Received, placed.Received})
	require.Equal(t, "Other", odd.Payload.Properties()[0].Shape.Properties()[0].Name, "two types named Item stay apart")
	require.Equal(t, "Parts", placed.Payload.Properties()[0].Shape[0].Items.Properties()[0].Name)
	require.Len(t, placed.Earlier, 1)
}

func TestTheReferenceParserAcceptsExports(t *testing.T) {
	document, err := asyncapi.Export(everything(t), "1.0")
	require.NoError(t, err)
	asYAML, err := document.YAML()
	require.NoError(t, err)
	asJSON, err := json.Marshal(document)
	require.NoError(t, err)

	node := testenv.Node(t, "@asyncapi/parser@"+parserVersion, "testdata/validate.cjs",
		asyncapitest.File(t, "a.yaml", string(asYAML)), asyncapitest.File(t, "a.json", string(asJSON)),
		asyncapitest.File(t, "broken.yaml", strings.Replace(string(asYAML), "type: fanout", "type: fan", 1)))
	node.Stderr = t.Output()
	output, err := node.Output()
	require.NoError(t, err)
	var results []struct{ Errors, Operations []string }
	require.NoError(t, json.Unmarshal(output, &results))
	for _, result := range results[:2] {
		require.Empty(t, result.Errors)
		require.Equal(t, []string{"answer.quote 1", "receive.logs.audit 1", "receive.orders.mail 1", "send.jobs 1", "send.orders 2", "send.raw 0"}, result.Operations)
	}
	require.NotEmpty(t, results[2].Errors, "the parser looks at bindings")
}
