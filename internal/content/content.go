// Package content owns the way from a message's body, as its sender packed it, to the
// bytes that a codec reads.
package content

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"mime"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/envelope"
)

// Of returns an event's own bytes: unzipped, out of its CloudEvents envelope and, if
// they are text, in UTF-8.
func Of(headers map[string]string, body []byte, text bool) ([]byte, error) {
	structured := isStructured(headers)
	body, err := decode(headers, body, text || structured)
	if err == nil && structured {
		return envelope.Data(body)
	}
	return body, err
}

// Envelope returns the JSON of a structured CloudEvent, and nil for any other message.
func Envelope(headers map[string]string, body []byte) []byte {
	if !isStructured(headers) {
		return nil
	}
	if text, err := decode(headers, body, true); err == nil {
		return text
	}
	return body // whose attributes may be legible, and [Of] gives the cause
}

// Replace returns m with another body. If that is UTF-8 text it is labelled so, whatever
// the character set and the compression of the old one.
func Replace(m driver.Message, body []byte) driver.Message {
	if m.Body = body; !utf8.Valid(body) || bytes.IndexByte(body, 0) >= 0 { // zeros are a sign of UTF-16
		return m
	}
	labels := map[string]string{}
	if m.Headers[envelope.ContentEncoding] != "" {
		labels[envelope.ContentEncoding] = "UTF-8"
	}
	if media, parameters, _ := mime.ParseMediaType(m.Headers[envelope.ContentType]); parameters["charset"] != "" {
		parameters["charset"] = "utf-8"
		labels[envelope.ContentType] = mime.FormatMediaType(media, parameters)
	}
	return m.WithHeaders(labels)
}

func isStructured(headers map[string]string) bool {
	return envelope.HasMedia(headers[envelope.ContentType], envelope.Structured)
}

func decode(headers map[string]string, body []byte, text bool) (_ []byte, err error) {
	var charset string
	if contentType := headers[envelope.ContentType]; contentType != "" {
		_, parameters, _ := mime.ParseMediaType(contentType) // one that is malformed says nothing
		charset = parameters["charset"]
	}
	// Java's senders name the character set here, and Spring puts "gzip" before it.
	for coding := range strings.FieldsFuncSeq(headers[envelope.ContentEncoding], func(r rune) bool { return strings.ContainsRune(",: ", r) }) {
		switch strings.ToLower(coding) {
		case "identity", "binary":
		case "gzip":
			if body, err = unzip(body); err != nil {
				return nil, fmt.Errorf("unzip the body: %w", err)
			}
		default:
			charset = cmp.Or(charset, coding)
		}
	}
	if text {
		return toUTF8(body, charset)
	}
	return body, nil
}

func unzip(body []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if body, err = io.ReadAll(io.LimitReader(reader, driver.MaxBodyBytes+1)); err != nil {
		return nil, err
	}
	return body, driver.Message{Body: body}.CheckLimits()
}

func toUTF8(body []byte, charset string) ([]byte, error) {
	// The decoder of JSON would put U+FFFD in the place of what is not UTF-8, and so would x/text's.
	if charset == "" || strings.EqualFold(charset, "utf-8") || strings.EqualFold(charset, "utf8") {
		if !utf8.Valid(body) {
			return nil, errors.New("the body is not UTF-8, and names no other character set")
		}
		return bytes.TrimPrefix(body, []byte("\ufeff")), nil
	}
	encoding, err := ianaindex.IANA.Encoding(charset)
	if err != nil {
		encoding, err = htmlindex.Get(charset) // which has names such as Java's Cp1252
	}
	if err != nil || encoding == nil {
		return nil, fmt.Errorf("%.40q is neither gzip nor a known character set", charset)
	}
	body, _, err = transform.Bytes(unicode.BOMOverride(encoding.NewDecoder()), body)
	return body, err
}
