package operate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// splitJSON returns the bytes of each value in a text: one value, several that follow each
// other, or the elements of one array.
func splitJSON(input []byte) (values []json.RawMessage, err error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), input)
	if err != nil {
		return nil, err
	}
	lineAt := func(offset int64) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var value json.RawMessage
		err := decoder.Decode(&value)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			// A decoder's own offsets leave out the white space between values.
			start := decoder.InputOffset()
			syntax, _ := errors.AsType[*json.SyntaxError](json.Unmarshal(text[start:], &value))
			if syntax == nil {
				return nil, err
			}
			return nil, fmt.Errorf("line %d is not JSON: %w; for another kind of body use --raw", lineAt(start+max(syntax.Offset-1, 0)), syntax)
		}
		if !utf8.Valid(value) {
			return nil, fmt.Errorf("the value that ends on line %d is not UTF-8; save it as that", lineAt(decoder.InputOffset()))
		}
		values = append(values, value)
	}
	if len(values) == 1 && values[0][0] == '[' {
		var elements []json.RawMessage
		err = json.Unmarshal(values[0], &elements)
		values = elements
	}
	if err == nil && len(values) == 0 {
		err = errors.New("there is no JSON value to publish")
	}
	return values, err
}
