package asyncapi_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/millrace/millrace/internal/cli/asyncapi"
	at "github.com/millrace/millrace/internal/cli/asyncapi/asyncapitest"
)

// first returns a document's first message, or the first error on the way to it.
func first(t *testing.T, name, text string) (asyncapi.Message, error) {
	contract, err := asyncapi.Read(at.File(t, name, text))
	if err != nil {
		return asyncapi.Message{}, err
	}
	channel := contract.Channels[0]
	return channel.Messages[0], cmp.Or(channel.Err, channel.Messages[0].Err)
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	for name, plain := range map[string]string{
		"a.yaml": "---\n" + at.WithPayload("send", "{properties: {größe: {type: string}}}") + "---\n",
		"a.JSON": "{\n\t\"asyncapi\": \"2.0.0\", \"channels\": {\"c\": {\"subscribe\": {\"message\": {\"payload\": {\"properties\": {\"größe\": {}}}}}}}}\n",
	} {
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
		require.NoError(t, err)
		for _, text := range []string{plain, "\uFEFF" + plain, strings.ReplaceAll(plain, "\n", "\r\n"), wide} {
			m, err := first(t, name, text)
			require.NoError(t, err)
			require.Equal(t, "größe", m.Payload.Properties()[0].Name)
		}
	}
}

func TestTraitsWinOnlyInVersion2(t *testing.T) {
	const message = "{name: own, traits: [{name: early, summary: early}, {name: late, summary: late}]}"
	for text, want := range map[string]string{
		"asyncapi: 2.6.0\nchannels: {c: {subscribe: {message: " + message + "}}}": "late",
		"asyncapi: 3.1.0\nchannels: {c: {messages: {m: " + message + "}}}":        "own",
	} {
		m, err := first(t, "a.yaml", text)
		require.NoError(t, err)
		require.Equal(t, []string{want, "late"}, []string{m.Type, m.Doc})
	}
}

func TestSubtypesThatExtendTheirBase(t *testing.T) {
	m, err := first(t, "a.yaml", at.WithPayload("send", `{required: [kind], properties: {kind: {type: string}}, oneOf: [
  {allOf: [{$ref: "#/x-schema"}, {required: [a], properties: {kind: {const: a}, a: {}}}]},
  {allOf: [{$ref: "#/x-schema"}, {properties: {kind: {const: b}, b: {}}}]}]}`))
	require.NoError(t, err)
	var got []string
	for _, p := range m.Payload.Properties() {
		got = append(got, fmt.Sprint(p.Name, " ", p.Required, " ", p.Shape))
	}
	require.Equal(t, []string{"kind true string", "a false any value", "b false any value"}, got)
}

func TestWhatIsNotFollowedIsNamed(t *testing.T) {
	for schema, want := range map[string]string{
		`{if: {}, then: {}}`:                                "a.yaml:8: if is not followed",
		`{$ref: "#/info", type: object}`:                    "type beside $ref is ignored",
		`{required: [a]}`:                                   `"a" is required, but is not among the properties`,
		`{properties: {a: {type: string, required: true}}}`: `"required: true" means nothing`,
		`{items: [{}]}`:                                     "tuple",
	} {
		m, err := first(t, "a.yaml", at.WithPayload("send", schema))
		require.NoError(t, err)
		require.Contains(t, strings.Join(m.Notes, "\n"), want)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	schema := func(text string) string { return at.WithPayload("send", text) }
	channel := func(address, kind string) string {
		return "asyncapi: 3.0.0\nchannels: {c: {address: '" + address + "', messages: {m: {}}, bindings: {amqp: {exchange: {name: x, type: " + kind + "}}}}}"
	}
	either := "{oneOf: [{minimum: 1}, {minimum: 2}]},"
	for text, want := range map[string]string{
		"":                              "the file is empty",
		"openapi: 3.0.0":                "no AsyncAPI document",
		"asyncapi: 1.2.0":               `"1.2.0" is not supported`,
		"a: 1\n---\nb: 2":               "second YAML document",
		"a: 1\na: 2":                    `a.yaml:2: the key "a" is there twice`,
		"a: &x [*x]":                    "inside its own anchor",
		"a: !include b.yaml":            "!include is not supported",
		"asyncapi: 3.0.0\nchannels: []": "channels must be a mapping",
		strings.Repeat("#", 17<<20):     "larger than 16 MiB",

		channel("a", "headers"):     `type "headers" is not supported`,
		channel("a.v{n}", "topic"):  "a parameter must be a whole word",
		channel("a.{id}", "direct"): "on a topic exchange",

		schema(`{$ref: "https://example.com/a.json"}`):          "nothing is fetched",
		schema(`{$ref: "#/x-schema"}`):                          "leads in a circle",
		schema(`{$ref: "#/absent"}`):                            `a.yaml:8: $ref "#/absent" leads to nothing`,
		schema(`{$ref: "absent.yaml"}`):                         "no such file",
		schema("\n  $ref: #/info"):                              "put quotes around",
		schema(`{type: int}`):                                   `the type "int"`,
		schema(`{properties: {a: string}}`):                     "a schema must be a mapping",
		schema(`{required: a}`):                                 "required must be a list",
		schema(`{type: string, enum: [1, 2]}`):                  "put quotes around",
		schema(`{allOf: [{type: string}, {type: object}]}`):     "no value can match",
		schema(`{schemaFormat: application/vnd.apache.avro}`):   "apache.avro",
		schema("{allOf: [" + strings.Repeat(either, 40) + "]}"): "more than 256 alternatives",

		schema(strings.Repeat("{items: ", 300) + "{}" + strings.Repeat("}", 300)): "nested more than 200 deep",
	} {
		_, err := first(t, "a.yaml", text)
		require.ErrorContains(t, err, want, "want %s", want)
	}
	_, err := first(t, "a.json", "{\n\"a\": 1,\n}")
	require.ErrorContains(t, err, "a.json: line 3: invalid character")
}

func TestMessageThatOnlyAnOperationLists(t *testing.T) {
	contract, err := asyncapi.Read(at.File(t, "a.yaml", `asyncapi: 3.0.0
channels: {c: {address: c}}
operations: {o: {action: receive, channel: {$ref: "#/channels/c"}, messages: [$ref: "#/components/messages/m"]}}
components: {messages: {m: {}}}`))
	require.NoError(t, err)
	require.Len(t, contract.Channels[0].Messages, 1)
	require.Equal(t, "m", contract.Channels[0].Messages[0].Type)
	require.True(t, contract.Channels[0].Messages[0].Received)
}
