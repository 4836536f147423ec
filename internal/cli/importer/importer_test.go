package importer_test

import (
	"encoding/json"
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stoewer/go-strcase"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/internal/catalog"
	"github.com/millrace/millrace/internal/cli/asyncapi"
	at "github.com/millrace/millrace/internal/cli/asyncapi/asyncapitest"
	"github.com/millrace/millrace/internal/cli/importer"
	carrier "github.com/millrace/millrace/internal/cli/importer/testdata/carrier"
	shop "github.com/millrace/millrace/internal/cli/importer/testdata/shop"
	"github.com/millrace/millrace/internal/cli/source"
)

var update = flag.Bool("update", false, "write the generated packages in testdata again")

func load(file string, on ...string) (*importer.Package, error) {
	contract, err := asyncapi.Read(file)
	if err != nil {
		return nil, err
	}
	return importer.Import(contract, on, source.NewImports("app", "app/events", nil, func(string) bool { return false }), strcase.UpperCamelCase)
}

// compiledIn makes sure that a package which this test imports is what a file gives today.
func compiledIn(t *testing.T, file, dir string) *importer.Package {
	imported, err := load(file)
	require.NoError(t, err)
	if *update {
		require.NoError(t, os.WriteFile(dir+"/events.go", []byte(imported.Source), 0o644))
	}
	saved, err := os.ReadFile(dir + "/events.go")
	require.NoError(t, err)
	require.Equal(t, string(saved), imported.Source, "if the change is meant, run the test with -update")
	return imported
}

type (
	Nest map[string]Nest
	Line struct {
		Parts []Line  `json:"parts,omitempty"`
		Order *placed `json:"order"`
	}
	placed struct {
		Lines  []*Line          `json:"lines"`
		First  Line             `json:"first,omitzero"`
		At     time.Time        `json:"at"`
		Count  uint64           `json:"count,string"`
		Small  *int8            `json:"small"`
		Ratio  float32          `json:"ratio,omitempty"`
		Blobs  map[int64][]byte `json:"blobs"`
		Point  [2]float64       `json:"point"`
		Raw    json.RawMessage  `json:"raw"`
		Nest   Nest             `json:"nest"`
		Dash   bool             `json:"-,"` //nolint:staticcheck // the name is meant
		Ref    string           `json:"$ref"`
		Absent struct{}         `json:"-"`
	}
)

func TestExportImportExport(t *testing.T) {
	export := func(events ...catalog.Event) string {
		document, err := asyncapi.Export(at.Producer("shop", events...), "1")
		require.NoError(t, err)
		text, err := document.YAML()
		require.NoError(t, err)
		return string(text)
	}
	first := export(at.Event(t, "order.paid", struct{ Cents int32 }{}, struct{}{}), at.Event(t, "order.placed", placed{}))
	compiledIn(t, at.File(t, "shop.yaml", first), "testdata/shop")
	require.Equal(t, first, export(
		at.Event(t, shop.OrderPaid{}.EventType(), shop.OrderPaidV1{}, shop.OrderPaid{}), at.Event(t, shop.OrderPlaced{}.EventType(), shop.OrderPlaced{})))

	_, err := shop.Topic.Decode(framework.RawMessage{Type: "order.paid", Body: []byte(`{"Cents":1}`)})
	require.ErrorContains(t, err, "upcastOrderPaidV1 is not written yet", "an old version is never read as the new")
}

func TestTypesKeepAllOfABody(t *testing.T) {
	imported := compiledIn(t, "testdata/carrier.yaml", "testdata/carrier")
	require.Contains(t, strings.Join(imported.Notes, "\n"), "the property \"a,`b\" is left out")
	for eventType, body := range map[string]string{
		"parcel.lost": `{"id":"p","claim":0,"reason":7}`,
		"parcel.moved": `{"id":"p","ID":9007199254740993,"at":"2030-01-02T03:04:05Z","eventType":"x","state":"new","weight":null,"label":"aGk=",
			"to":{"city":"a","care_of":{"city":"b"}},"2nd-try?":false,"größe":0,"-":"","tags":{"k":"v"},"within":{"boxes":[{}]}}`,
	} {
		event, err := carrier.CarrierEventsTopic.Decode(framework.RawMessage{Type: eventType, Body: []byte(body)})
		require.NoError(t, err)
		again, err := json.Marshal(event)
		require.NoError(t, err)
		require.JSONEq(t, body, string(again))
	}
}

func TestSubscriptions(t *testing.T) {
	type plan struct {
		keys, handled []string
		byDefault     string
	}
	plans := func(file string, on ...string) (all []plan) {
		imported, err := load("testdata/"+file, on...)
		require.NoError(t, err)
		for _, topic := range imported.Topics {
			all = append(all, plan{topic.Keys, topic.Handled, topic.Default})
		}
		return all
	}
	require.Equal(t, []plan{
		{[]string{"parcel.*.status"}, []string{"parcel.moved", "parcel.lost"}, ""},
		{[]string{"scan"}, []string{"scanned"}, "Scanned{}"},
		{nil, nil, "Pickup{}"},
	}, plans("carrier.yaml"))
	require.Equal(t, []plan{{nil, []string{"pickup"}, "Pickup{}"}}, plans("carrier.yaml", "pickup"))
	require.Equal(t, []plan{{[]string{"audit", "plans"}, []string{"plan.ended"}, ""}}, plans("accounts.yaml", "billing/plan.ended"),
		"one of two untyped messages is no default")

	_, err := load("testdata/accounts.yaml", "plan.end")
	require.ErrorContains(t, err, `no message "plan.end"; it has ["UserSignedUp" "plan.changed" "plan.ended"]`)
}

func TestFieldTypes(t *testing.T) {
	for schema, want := range map[string]string{
		`{type: [integer, null], format: uint16}`:                    "*uint16",
		`{anyOf: [{type: integer}, {type: number}]}`:                 "float64",
		`{type: integer, minimum: 0, maximum: 18446744073709551615}`: "uint64",
		`{type: string, format: date}`:                               "string",
		`{$ref: "#/x-schema/properties/g"}, g: {$ref: "#/x-schema/properties/h", nullable: true}, h: {type: string}`: "*string",

		`{type: object}`:                                                      "map[string]any",
		`{type: array, items: [{type: string}]}`:                              "[]any",
		`{type: array, items: {type: integer, format: uint8}}`:                "[]uint16",
		`{type: array, items: {$ref: "#/x-schema/properties/f"}}`:             "EFItem",
		`{$ref: "#/x-schema"}`:                                                "*XSchema",
		`{oneOf: [{const: a}, {const: b}]}`:                                   "EF",
		`{oneOf: [{type: string, format: date-time}, {type: string}]}`:        "string",
		`{allOf: [{type: number}, {type: integer}, {description: integral}]}`: "int64",
	} {
		imported, err := load(at.File(t, "a.yaml", at.WithPayload("send", "{required: [f], properties: {f: "+schema+"}}")))
		require.NoError(t, err, schema)
		file, err := parser.ParseFile(token.NewFileSet(), "", imported.Source, 0)
		require.NoError(t, err)
		got := ""
		for node := range ast.Preorder(file) {
			if field, ok := node.(*ast.Field); ok && field.Tag != nil && got == "" {
				got = types.ExprString(field.Type)
			}
		}
		require.Equal(t, want, got, schema)
	}
}

func TestAnUnsupportedMessageStopsOnlyItself(t *testing.T) {
	file := at.File(t, "a.yaml", strings.Replace(at.WithPayload("send", "{type: object}"), "messages: {", `messages: {
      xml: {contentType: text/xml}, mixed: {payload: {type: [string, object]}}, new: {x-millrace-version: 2}, `, 1))
	for on, want := range map[string]string{"xml": `"text/xml", and only JSON`, "mixed": "string or object", "new": "lacks the schema of version 1"} {
		_, err := load(file, on)
		require.ErrorContains(t, err, want)
	}
	imported, err := load(file, "e")
	require.NoError(t, err)
	require.Contains(t, imported.Source, "type E map[string]any")
}
