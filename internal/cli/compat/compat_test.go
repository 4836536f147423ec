package compat_test

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/catalog"
	"github.com/millrace/millrace/internal/cli/asyncapi"
	at "github.com/millrace/millrace/internal/cli/asyncapi/asyncapitest"
	"github.com/millrace/millrace/internal/cli/compat"
)

// with is an event with the one field "f".
func with[T any](options ...string) any {
	tag := reflect.StructTag(`json:"f,` + append(options, "")[0] + `"`)
	return reflect.Zero(reflect.StructOf([]reflect.StructField{{Name: "F", Type: reflect.TypeFor[T](), Tag: tag}})).Interface()
}

// expect compares, and wants either no finding or exactly one that has the text.
func expect(t *testing.T, saved *asyncapi.Contract, today catalog.App, want string) {
	t.Helper()
	report, err := compat.Compare(saved, at.Contract(t, today))
	require.NoError(t, err)
	if want == "" {
		require.Empty(t, report.Findings)
		require.Positive(t, report.Compared)
		return
	}
	require.Len(t, report.Findings, 1, want)
	f := report.Findings[0]
	require.Contains(t, fmt.Sprintf("%s %s %s: %s; %s", f.Severity, f.Event, f.Field, f.Change, f.Effect), want)
}

type tree[T any] struct {
	Value    T
	Children []*tree[T]
}

func TestOwnEvents(t *testing.T) {
	for name, c := range map[string]struct {
		was, now any
		want     string
	}{
		"same":           {with[tree[int]](), with[tree[int]](), ""},
		"added":          {struct{}{}, with[int](), ""},
		"always present": {with[int]("omitempty"), with[int](), ""},
		"absent pointer": {with[int]("omitempty"), with[*int]("omitempty"), ""},
		"removed":        {with[int](), struct{}{}, "breaking e f: the field was removed"},
		"renamed":        {with[int]("omitempty"), struct{ G int }{}, "breaking e f: the field was removed or renamed"},
		"optional":       {with[int](), with[int]("omitempty"), "breaking e f: required in the contract, optional in the app"},
		"narrowed":       {with[int64](), with[int32](), "int64 in the contract, int32 in the app; the app cannot read events that are stored"},
		"widened":        {with[int32](), with[int64](), "int32 in the contract, int64 in the app; existing consumers"},
		"unsigned":       {with[int64](), with[uint64](), "breaking e f: int64 in the contract, uint64"},
		"fraction":       {with[int](), with[float64](), "int64 in the contract, number in the app"},
		"float32":        {with[float64](), with[float32](), "number in the contract, float in the app"},
		"nullable":       {with[string](), with[*string](), "string in the contract, string or null in the app; existing consumers"},
		"never null":     {with[*string](), with[string](), "string or null in the contract, string in the app; the app cannot"},
		"time":           {with[string](), with[time.Time](), "string in the contract, date-time string"},
		"quoted":         {with[int](), with[int]("string"), "int64 in the contract, quoted int64 string"},
		"any":            {with[int](), with[any](), "any value in the app"},
		"nested":         {with[[]tree[int]](), with[[]tree[bool]](), "breaking e f[].Value: int64 in the contract, boolean"},
		"map values":     {with[map[string]int](), with[map[string]bool](), "breaking e f.*:"},
		"map keys":       {with[map[string]int](), with[map[int]int](), "map with keys"},
		"to a map":       {with[*struct{ A int }](), with[map[string]int](), "object or null in the contract, map or null in the app"},
		"length":         {with[[3]int](), with[[2]int](), "array of 3 in the contract, array of 2"},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, at.Contract(t, at.Producer("shop", at.Event(t, "e", c.was))), at.Producer("shop", at.Event(t, "e", c.now)), c.want)
		})
	}
}

func TestOwnTopics(t *testing.T) {
	e := at.Event(t, "e", with[int]())
	saved := at.Contract(t, at.Producer("shop", e))
	expect(t, saved, at.Producer("shop", e, at.Event(t, "new", struct{}{})), "")
	expect(t, saved, at.Producer("shop"), "breaking e : the event was removed")
	expect(t, saved, catalog.App{Name: "shop"}, "the topic was removed")
	expect(t, saved, at.Consumer("shop", e), "no longer produces")
	routed := at.Producer("shop", e)
	routed.Topics[0].Kind = driver.Direct
	expect(t, saved, routed, "(fanout) in the contract, the exchange orders (direct)")
	encoded := at.Producer("shop", e)
	encoded.Topics[0].ContentType = "application/cbor"
	expect(t, saved, encoded, "application/cbor in the app")
}

func TestVersions(t *testing.T) {
	first, second := at.Event(t, "e", with[int]()), at.Event(t, "e", with[int](), with[string]())
	saved := at.Contract(t, at.Producer("shop", first))
	expect(t, saved, at.Producer("shop", second), "warning e : version 1 in the contract, version 2 in the app; deploy the consumers first")
	expect(t, saved, at.Consumer("mail", second), "")
	expect(t, saved, at.Consumer("mail", at.Event(t, "e", with[bool](), with[string]())), "int64 in the contract, boolean")

	saved = at.Contract(t, at.Producer("shop", second))
	expect(t, saved, at.Consumer("mail", first), "breaking e : version 2 in the contract, version 1")
	expect(t, saved, at.Producer("shop", at.Event(t, "e", with[int8](), with[string]())), "the old type that Upcast takes cannot read")
}

func TestProcedures(t *testing.T) {
	app := func(request, reply any) catalog.App {
		return catalog.App{Name: "shop", Procedures: []catalog.Procedure{{Name: "quote", Request: at.Event(t, "", request).Schema, Reply: at.Event(t, "", reply).Schema}}}
	}
	saved := at.Contract(t, app(with[int32](), with[int32]()))
	expect(t, saved, app(with[int64](), with[int16]()), "")
	expect(t, saved, app(with[int16](), with[int32]()), "breaking quote request f:")
	expect(t, saved, app(with[int32](), with[int64]()), "breaking quote reply f:")
	expect(t, saved, catalog.App{Name: "shop"}, "the procedure was removed")
}

func TestAnotherTeamsFile(t *testing.T) {
	required := func(schema string) string { return "{required: [f], properties: {f: " + schema + ", other: {}}}" }
	for _, c := range []struct {
		action, schema string
		ours           any
		want           string
	}{
		{"send", required("{type: integer, minimum: 0, maximum: 9}"), with[uint8](), ""},
		{"send", required("{type: string, enum: [a], format: uuid}"), with[string](), ""},
		{"send", required("{type: integer}"), with[int32](), "breaking e f: integer in the contract, int32"},
		{"send", required("{type: string, nullable: true}"), with[string](), "string or null in the contract"},
		{"send", required("{type: string, nullable: true}"), with[string]("omitempty"), ""},
		{"send", required("{oneOf: [{type: string}, {type: integer}]}"), with[string](), "integer or string in the contract"},
		{"send", "{properties: {f: {type: string}}}", with[string](), "warning e f: optional in the contract"},
		{"send", "{properties: {g: {type: string}}}", with[string](), "breaking e f: the field is not in the contract"},
		{"send", required("{type: number, format: int64}"), with[int64](), ""},
		{"send", "{}", struct{}{}, "warning e : the contract does not describe the payload"},
		{"receive", required("{type: number}"), with[int](), ""},
		{"receive", required("{type: array}"), with[[]int](), "array in the contract, array or null in the app"},
		{"receive", required("{type: string, enum: [a]}"), with[string](), "warning e f: the contract also has enum"},
		{"receive", required("{type: integer, format: int32, minimum: 1}"), with[int32](), "warning e f: the contract also has minimum"},
		{"receive", required("{}"), struct{}{}, "the field is required"},
		{"receive", "{type: object, additionalProperties: false}", with[int](), "forbids fields"},
		{"receive", "{oneOf: [" + required("{type: string}") + ", " + required("{type: boolean}") + "]}", with[bool](), ""},
	} {
		t.Run(c.action+c.schema, func(t *testing.T) {
			saved, err := asyncapi.Read(at.File(t, "theirs.yaml", at.WithPayload(c.action, c.schema)))
			require.NoError(t, err)
			app := at.Consumer
			if c.action == "receive" {
				app = at.Producer
			}
			expect(t, saved, app("ours", at.Event(t, "e", c.ours)), c.want)
		})
	}
	untyped, err := asyncapi.Read(at.File(t, "theirs.yaml", at.WithPayload("send", required("{type: string}"))))
	require.NoError(t, err)
	expect(t, untyped, at.Consumer("ours", at.Event(t, "our.name", with[string]())), "")
	expect(t, at.Contract(t, at.Producer("shop")), at.Consumer("mail", at.Event(t, "e", struct{}{})), "the event is not in the contract")
}

func TestUnreadableChannelMayBeTheApps(t *testing.T) {
	saved, err := asyncapi.Read(at.File(t, "theirs.yaml", `{asyncapi: 3.0.0, channels: {c: {bindings: {$ref: "#/absent"}}}}`))
	require.NoError(t, err)
	expect(t, saved, at.Consumer("ours", at.Event(t, "e", struct{}{})), "leads to nothing; that channel is not compared")
}
