package asyncapi

import (
	"bytes"
	"encoding/json"
	"errors"

	"go.yaml.in/yaml/v3"
)

// YAML returns the document with its keys in the order of its JSON.
func (d *Document) YAML() ([]byte, error) {
	text, err := json.Marshal(d)
	if err != nil {
		return nil, err
	}
	root, err := decodeJSON(text)
	if err != nil {
		return nil, err
	}
	if err := style(root); err != nil {
		return nil, err
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err = errors.Join(encoder.Encode(root), encoder.Close())
	return out.Bytes(), err
}

// style puts lists of scalars on one line, and quotes the strings that a reader of
// YAML 1.1 would take for something else, such as a property named "on".
func style(n *yaml.Node) error {
	if n.Tag == tagText && n.Value == "<<" {
		n.Style = yaml.DoubleQuotedStyle
	} else if n.Tag == tagText {
		return n.Encode(n.Value)
	}
	if n.Kind == yaml.SequenceNode && len(n.Content) > 0 && n.Content[0].Kind == yaml.ScalarNode {
		n.Style = yaml.FlowStyle
	}
	for _, child := range n.Content {
		if err := style(child); err != nil {
			return err
		}
	}
	return nil
}
