package contracts_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/millrace/millrace/internal/cli/console"
)

func TestYAMLAndJSONAreOneDocumentEveryTime(t *testing.T) {
	text, code := millrace(t, "first", "asyncapi")
	require.Zero(t, code, text)
	again, _ := millrace(t, "first", "asyncapi")
	require.Equal(t, text, again)
	require.Contains(t, text, "queue: orders.mail")
	require.Contains(t, text, `"on":`)

	var document any
	require.NoError(t, yaml.Unmarshal([]byte(text), &document))
	converted, err := json.Marshal(document)
	require.NoError(t, err)
	printed, _ := millrace(t, "first", "asyncapi", "--json")
	require.JSONEq(t, string(converted), printed)

	t.Chdir(t.TempDir())
	millrace(t, "first", "asyncapi", "-o", "shop.json")
	written, err := os.ReadFile("shop.json")
	require.NoError(t, err)
	require.JSONEq(t, printed, string(written))
}

func TestCheck(t *testing.T) {
	t.Chdir(t.TempDir())
	expect := func(code console.Code, part, release string, args ...string) {
		t.Helper()
		output, got := millrace(t, release, args...)
		require.Contains(t, output, part)
		require.Equal(t, code, got, output)
	}
	expect(console.NotFound, "millrace asyncapi -o asyncapi.yaml", "first", "check")
	expect(0, "Wrote asyncapi.yaml", "first", "asyncapi", "-o", "asyncapi.yaml")
	expect(0, "Messages compared: 2, breaking changes: 0, warnings: 0", "first", "check", "--strict")
	expect(console.Found, "breaking: orders > order.placed > total: int32 in the contract, string in the app", "retyped", "check")
	expect(console.Found, `"event":"order.placed","field":"total"`, "retyped", "check", "--json")
	expect(0, "deploy the consumers first", "raised", "check")
	expect(console.Found, "warnings: 1", "raised", "check", "--strict")

	require.NoError(t, os.WriteFile("other.yaml", []byte("asyncapi: 3.0.0\ninfo: {title: billing}"), 0o600))
	expect(console.NotFound, "nothing to compare", "first", "check", "other.yaml")
}
