package asyncapi

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"

	"github.com/millrace/millrace/internal/schema"
)

// schemas are the components of a document, by key.
type schemas map[string]json.RawMessage

// add takes in a schema and its definitions, and returns a reference to it. Definitions
// keep their names and are shared, unless a name is taken by something else.
func (s schemas) add(name string, text json.RawMessage) (object, error) {
	var root schema.Schema
	if err := json.Unmarshal(text, &root); err != nil {
		return nil, err
	}
	definitions, key := root.Definitions, add(s, name, nil)
	root.Definitions = nil
	keys := map[string]string{"#": key}
	parts := map[string]schema.Schema{"#": root}
	for name, definition := range definitions {
		keys["#/definitions/"+name], parts["#/definitions/"+name] = name, definition
	}
	moved, err := move(parts, keys)
	if s.clashes(moved, key) || definitions[key].Type != nil {
		for _, name := range slices.Sorted(maps.Keys(definitions)) {
			keys["#/definitions/"+name] = add(s, key+"."+name, nil)
		}
		moved, err = move(parts, keys)
	}
	maps.Copy(s, moved)
	return ref("#/components/schemas/" + key), err
}

func (s schemas) clashes(with schemas, except string) bool {
	for key, text := range with {
		if known, taken := s[key]; taken && key != except && !bytes.Equal(known, text) {
			return true
		}
	}
	return false
}

// move returns the parts under their new keys, with their references changed to match.
func move(parts map[string]schema.Schema, keys map[string]string) (schemas, error) {
	// Quotes within a JSON string are escaped, so this matches only a real keyword.
	const keyword = `{"$ref":"`
	references, moved := regexp.MustCompile(regexp.QuoteMeta(keyword)+`#[^"]*`), schemas{}
	for old, part := range parts {
		text, err := json.Marshal(part)
		if err != nil {
			return nil, err
		}
		moved[keys[old]] = references.ReplaceAllFunc(text, func(match []byte) []byte {
			return []byte(keyword + "#/components/schemas/" + keys[string(match[len(keyword):])])
		})
	}
	return moved, nil
}
