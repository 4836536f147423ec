package interoptest

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheManualsCodeIsCompiled(t *testing.T) {
	read := func(pattern string) (text string) {
		paths, err := filepath.Glob(pattern)
		require.NoError(t, err)
		for _, path := range paths {
			content, err := os.ReadFile(path)
			require.NoError(t, err)
			text += " " + strings.Join(strings.Fields(string(content)), " ")
		}
		return text
	}
	code := read("*.go") + read("../../examples/patterns/*.go") + read("../../examples/patterns/sensorpb/event.go")
	snippets := regexp.MustCompile("```go (.*?) ```").FindAllStringSubmatch(read("../../docs/interop.md"), -1)
	require.NotEmpty(t, snippets)
	for _, snippet := range snippets {
		assert.True(t, strings.Contains(code, snippet[1]), "no file has: %s", snippet[1]) //nolint:testifylint // Contains would print every file
	}
}
