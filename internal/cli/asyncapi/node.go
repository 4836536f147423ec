package asyncapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileBytes = 16 << 20

// The YAML tags of nodes.
const (
	tagMap   = "!!map"
	tagList  = "!!seq"
	tagText  = "!!str"
	tagBool  = "!!bool"
	tagNull  = "!!null"
	tagFloat = "!!float"
)

// node is a value in a file. An alias is the same node as its anchor.
type node struct {
	file string
	line int
	tag  string
	// text is a scalar as it is written.
	text   string
	keys   []string
	fields map[string]*node
	items  []*node
	// name is the last part of the first reference that led here.
	name string
}

func (n *node) String() string { return fmt.Sprintf("%s:%d", n.file, n.line) }

func (n *node) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s", n, fmt.Sprintf(format, args...))
}

// get returns a field, or nil if it is absent or null.
func (n *node) get(key string) *node {
	if n == nil || n.fields[key] == nil || n.fields[key].tag == tagNull {
		return nil
	}
	return n.fields[key]
}

func (n *node) set(key string, value *node) error {
	if _, taken := n.fields[key]; taken {
		return value.errorf("the key %q is there twice", key)
	}
	n.keys, n.fields[key] = append(n.keys, key), value
	return nil
}

func load(file string) (*node, error) {
	source, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(source, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", file, maxFileBytes>>20)
	}
	return parse(file, text)
}

// IsJSON reports whether a file's name says that it is JSON. Any other is YAML.
func IsJSON(file string) bool { return strings.EqualFold(filepath.Ext(file), ".json") }

func parse(file string, text []byte) (*node, error) {
	decode := decodeYAML
	if IsJSON(file) {
		decode = decodeJSON
	}
	root, err := decode(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return converter{file, map[*yaml.Node]*node{}}.convert(root)
}

func decodeYAML(text []byte) (root *yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New("the file is empty")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, err
		case document.Content[0].ShortTag() == tagNull:
		case root != nil:
			return nil, fmt.Errorf("line %d starts a second YAML document; give each its own file", document.Line)
		default:
			root = document.Content[0]
		}
	}
}

// decodeJSON keeps the order and the lines of keys. The YAML library cannot stand in: it
// refuses JSON's surrogate pairs.
func decodeJSON(text []byte) (*yaml.Node, error) {
	if !json.Valid(text) {
		err := json.Unmarshal(text, new(json.RawMessage))
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("line %d: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
		}
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	open, line := []*yaml.Node{{}}, 1
	for {
		from := decoder.InputOffset()
		token, err := decoder.Token()
		if err != nil { // the text is valid, so this is its end
			return open[0].Content[0], nil
		}
		line += bytes.Count(text[from:decoder.InputOffset()], []byte("\n"))
		parent, n := open[len(open)-1], &yaml.Node{Kind: yaml.ScalarNode, Line: line, Value: fmt.Sprint(token)}
		switch token {
		case json.Delim('}'), json.Delim(']'):
			open = open[:len(open)-1]
			continue
		case json.Delim('{'):
			n.Kind, n.Value, open = yaml.MappingNode, "", append(open, n)
		case json.Delim('['):
			n.Kind, n.Value, open = yaml.SequenceNode, "", append(open, n)
		case nil:
			n.Value = "null"
		}
		if _, isText := token.(string); isText {
			n.Tag = tagText
		}
		parent.Content = append(parent.Content, n)
	}
}

type converter struct {
	file string
	// done has the anchored values that are complete.
	done map[*yaml.Node]*node
}

func (c converter) convert(from *yaml.Node) (*node, error) {
	n := &node{file: c.file, line: from.Line, tag: from.ShortTag(), text: from.Value}
	if from.Kind == yaml.AliasNode {
		if c.done[from.Alias] == nil {
			return nil, n.errorf("the alias *%s is inside its own anchor; use $ref for recursion", from.Value)
		}
		return c.done[from.Alias], nil
	}
	if !strings.HasPrefix(n.tag, "!!") {
		return nil, n.errorf("the YAML tag %s is not supported; use $ref", n.tag)
	}
	for _, child := range from.Content {
		item, err := c.convert(child)
		if err != nil {
			return nil, err
		}
		n.items = append(n.items, item)
	}
	if from.Anchor != "" {
		c.done[from] = n
	}
	if from.Kind == yaml.MappingNode {
		return n, n.pair()
	}
	return n, nil
}

// pair turns a mapping's items into fields. Its own keys win over those merged with <<.
func (n *node) pair() error {
	var merged []*node
	items := n.items
	n.items, n.fields = nil, map[string]*node{}
	for pair := range slices.Chunk(items, 2) {
		switch key, value := pair[0], pair[1]; {
		case key.tag != "!!merge":
			if err := n.set(key.text, value); err != nil {
				return err
			}
		case value.tag == tagList:
			merged = append(merged, value.items...)
		default:
			merged = append(merged, value)
		}
	}
	for _, source := range merged {
		if source.tag != tagMap {
			return source.errorf("<< can merge only a mapping")
		}
		for _, key := range source.keys {
			_ = n.set(key, source.fields[key]) // the earlier one stands
		}
	}
	return nil
}
