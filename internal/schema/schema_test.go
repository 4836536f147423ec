package schema_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/internal/schema"
)

type (
	// byPointer is text only where it has an address.
	byPointer uint8
	holder    struct{ Level byPointer }
	custom    struct{}
	neverZero []int
	tree      struct {
		Children []tree
		Next     *tree `json:"next,omitempty"`
	}
	nest        map[string]nest
	page[T any] struct{ Items []T }
	Left        struct {
		Tie, Deep int
		Wins      string `json:"Tagged"`
	}
	Right    struct{ Tie, Tagged, Own bool }
	embedder struct {
		Left
		*Right
		Deep string
	}
)

func (*byPointer) MarshalText() ([]byte, error) { return []byte("text"), nil }
func (custom) MarshalJSON() ([]byte, error)     { return []byte("[1]"), nil }
func (neverZero) IsZero() bool                  { return false }

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func randomType(r *rand.Rand, depth int) reflect.Type {
	switch choice := r.IntN(8); {
	case depth == 0 || choice > 5:
		return reflect.TypeOf(pick[any](r, "", true, 0, int8(0), int16(0), int32(0), uint8(0), uint32(0), uint64(0), float32(0), 0.0,
			[]byte{}, []any{}, time.Time{}, time.Second, json.RawMessage{}, json.Number(""), netip.Addr{}, byPointer(0),
			holder{}, custom{}, neverZero{}, tree{}, nest{}, page[tree]{}, page[*holder]{}, embedder{}))
	case choice == 0:
		return reflect.PointerTo(randomType(r, depth-1))
	case choice == 1:
		return reflect.SliceOf(randomType(r, depth-1))
	case choice == 2:
		return reflect.ArrayOf(r.IntN(3), randomType(r, depth-1))
	case choice == 3:
		return reflect.MapOf(reflect.TypeOf(pick[any](r, "", 0, uint8(0), netip.Addr{})), randomType(r, depth-1))
	}
	fields := make([]reflect.StructField, 1+r.IntN(5))
	for i := range fields {
		tag := pick(r, "", "", "", "a", "F0", "-", "$ref", "no'good") + pick(r, "", "", ",omitempty", ",omitzero", ",string", ",string,omitempty")
		fields[i] = reflect.StructField{Name: fmt.Sprint("F", i), Type: randomType(r, depth-1), Tag: reflect.StructTag(`json:"` + tag + `"`)}
	}
	return reflect.StructOf(fields)
}

func fill(r *rand.Rand, v reflect.Value, depth int) {
	switch kind := v.Kind(); {
	case !v.CanSet() || depth == 0 || r.IntN(4) == 0:
	case v.Type() == reflect.TypeFor[json.RawMessage]():
		v.SetBytes([]byte(`{"raw":1}`))
	case v.CanInt():
		v.SetInt(r.Int64())
	case v.CanUint():
		v.SetUint(r.Uint64())
	case v.CanFloat():
		v.SetFloat(r.NormFloat64())
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.String:
		v.SetString("1.5")
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(r, v.Elem(), depth-1)
	case kind == reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(r, key, 1)
		fill(r, value, depth-1)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			fill(r, field, depth-1)
		}
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), r.IntN(3), 2))
		fallthrough
	case kind == reflect.Array:
		for i := range v.Len() {
			fill(r, v.Index(i), depth-1)
		}
	}
}

// closed forbids unlisted properties, so that a field that the schema misses is a failure.
func closed(t *testing.T, text []byte) *jsonschema.Schema {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(bytes.ReplaceAll(text, []byte(`"properties":`), []byte(`"additionalProperties":false,"properties":`))))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft7)
	compiler.AssertContent()
	require.NoError(t, compiler.AddResource("schema.json", document))
	compiled, err := compiler.Compile("schema.json")
	require.NoError(t, err, "%s", text)
	return compiled
}

func TestWhatJSONWritesIsValid(t *testing.T) {
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 0))
		goType := randomType(r, 3)
		text, err := schema.Of(goType)
		require.NoError(t, err, "seed %d", seed)
		validator := closed(t, text)
		for range 10 {
			value := reflect.New(goType)
			fill(r, value.Elem(), 6)
			body, err := json.Marshal(value.Interface())
			require.NoError(t, err, "seed %d", seed)
			instance, err := jsonschema.UnmarshalJSON(bytes.NewReader(body))
			require.NoError(t, err)
			require.NoError(t, validator.Validate(instance), "seed %d: %s\n%s\n%s", seed, goType, text, body)
		}
	}
}

func TestSchemaIsNoLooserThanTheType(t *testing.T) {
	type sample struct {
		A *int8      `json:"a,omitempty"`
		B []byte     `json:"b"`
		C uint64     `json:"c,string"`
		D time.Time  `json:"d,omitempty"`
		E netip.Addr `json:"e,omitzero"`
		F *page[sample]
		embedder
	}
	text, err := schema.Of(reflect.TypeFor[sample]())
	require.NoError(t, err)
	require.JSONEq(t, `{"type":"object","required":["b","c","d","F","Tagged","Deep"],"properties":{
		"a":{"type":"integer","format":"int8","minimum":-128,"maximum":127},
		"b":{"type":["string","null"],"contentEncoding":"base64"},
		"c":{"type":"string","format":"uint64","contentMediaType":"application/json"},
		"d":{"type":"string","format":"date-time"},
		"e":{"type":"string"},
		"F":{"anyOf":[{"$ref":"#/definitions/pagesample"},{"type":"null"}]},
		"Tagged":{"type":"string"},"Own":{"type":"boolean"},"Deep":{"type":"string"}},
		"definitions":{"pagesample":{"type":"object","required":["Items"],"properties":{"Items":{"type":["array","null"],"items":{"$ref":"#"}}}}}}`, string(text))
}

func TestTypeWithNoJSONIsNamed(t *testing.T) {
	_, err := schema.Of(reflect.TypeFor[page[chan int]]())
	require.ErrorContains(t, err, "field Items: JSON cannot hold a chan int")
	_, err = schema.Of(reflect.TypeFor[map[bool]int]())
	require.ErrorContains(t, err, "a map whose key is a bool")
}
