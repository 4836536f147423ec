package operate

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/internal/cli/console"
)

func TestEachJSONValueKeepsItsBytes(t *testing.T) {
	t.Parallel()
	for input, want := range map[string][]string{
		"{\n  \"n\": 18446744073709551615\n}\n":  {"{\n  \"n\": 18446744073709551615\n}"},
		"\ufeff{\"a\":1.0}\r\n\r\n{\"a\":\"<\"}": {`{"a":1.0}`, `{"a":"<"}`},
		` [{"b":2, "a":1}, [3]] `:                {`{"b":2, "a":1}`, `[3]`},
		"\xff\xfe{\x00}\x00":                     {"{}"},
	} {
		values, err := splitJSON([]byte(input))
		require.NoError(t, err)
		var got []string
		for _, value := range values {
			got = append(got, string(value))
		}
		assert.Equal(t, want, got)
	}
	for input, says := range map[string]string{
		"{}\n\n{}\n{'a':1}\n{}": "line 4 is not JSON",
		"{}\n{\"a\":":           "line 2 is not JSON",
		"{}\n{\"a\":\"\xe9\"}":  "line 2 is not UTF-8",
		"":                      "no JSON value",
		"[]":                    "no JSON value",
	} {
		_, err := splitJSON([]byte(input))
		assert.ErrorContains(t, err, says, input)
	}
}

func TestPublishSendsAllOrNothingAndEventsListsIt(t *testing.T) {
	t.Parallel()
	s := embedded(t)
	s.start(new(mailer).module("email"))()
	publish := []string{"publish", "orders", "order.paid"}
	s.fails(console.Failed, "line 2", append(publish, "{}\n{")...)
	s.fails(console.Failed, "reserved", append(publish, "{}", "--header", "x-death=1")...)
	s.fails(console.Failed, "over a limit", append(publish, `{} "`+strings.Repeat("x", 8<<20)+`"`)...)
	s.fails(console.NotFound, "--file", append(publish, "--file", s.database+".json")...)
	s.fails(console.Usage, "TYPE is empty", "publish", "orders", "", "{}")
	require.Empty(t, s.ok("events"))

	var input strings.Builder
	for n := range 1200 {
		fmt.Fprintf(&input, "{\"n\":%d}\n", n)
	}
	r := execute(t.Context(), input.String(), append(publish, "--database", s.database)...)
	require.Equal(t, "Published 1200 events to orders.\n", r.out, r.err)
	s.ok("publish", "orders", "scan.taken", "\xff\x1b", "--raw", "--content-type", "image/png", "--key", "k")
	s.fails(console.NotFound, "ordres", "publish", "ordres", "order.paid", "{}")

	all := lines[event](t, s.ok("events", "--topic", "orders", "--type", "order.paid", "--limit", "0", "--json"))
	require.Len(t, all, 1200)
	assert.JSONEq(t, `{"n":0}`, string(all[1199].Body))
	assert.Equal(t, []byte("\xff\x1b"), lines[event](t, s.ok("events", "--key", "k", "--json"))[0].Bytes)
	assert.Contains(t, s.ok("events", "-n", "1"), `\xff\x1b`)
	assert.Len(t, lines[event](t, s.ok("events", "--json")), 20)
	s.fails(console.NotFound, "no aggregate", "events", "typo")
}

func TestTailFollowsALogOrABroker(t *testing.T) {
	t.Parallel()
	s := system{t, embedded(t).database, rabbit.VHost(t)}
	s.start(new(mailer).module("email"))
	for _, tailing := range []system{s, {t: t, amqp: s.amqp}} {
		ended := make(chan result, 1)
		go func() { ended <- tailing.run("tail", "orders", "--key", "b", "--limit", "1", "--json") }()
		eventually(t, func(c *assert.CollectT) {
			s.run("publish", "orders", "order.paid", `{"order":"a"}`, "--key", "a")
			s.run("publish", "orders", "order.paid", `{"order":"b"}`, "--key", "b")
			assert.Len(c, ended, 1)
		})
		r := <-ended
		require.Zero(t, r.code, r.err)
		seen := lines[event](t, r.out)
		require.Len(t, seen, 1)
		assert.JSONEq(t, `{"order":"b"}`, string(seen[0].Body))
	}
}

func TestAnInterruptedCommandSaysSo(t *testing.T) {
	t.Parallel()
	s := embedded(t)
	s.start(new(mailer).module("email"))()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.Equal(t, console.Interrupted, execute(ctx, "", "poison", "list", "--database", s.database).code)
}

// stalled is an input that ends a context when it is read, and then has nothing until the test ends.
type stalled struct {
	interrupt func()
	test      context.Context
}

func (s stalled) Read([]byte) (int, error) {
	s.interrupt()
	<-s.test.Done()
	return 0, io.EOF
}

func TestPublishIsInterruptedWhileItWaitsForInput(t *testing.T) {
	t.Parallel()
	s := embedded(t)
	s.start(new(mailer).module("email"))()
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan result, 1)
	go func() {
		ended <- executeWith(ctx, stalled{cancel, t.Context()}, "publish", "orders", "order.paid", "--database", s.database)
	}()
	eventually(t, func(c *assert.CollectT) { assert.Len(c, ended, 1) })
	assert.Equal(t, console.Interrupted, (<-ended).code)
}

func TestAMistakeBeforeTheJSONFlagIsReportedAsJSON(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"poison", "list", "--bogus", "--json"}, {"poisn", "--json"}} {
		r := execute(t.Context(), "", args...)
		assert.Equal(t, console.Usage, lines[struct{ Code console.Code }](t, r.err)[0].Code)
	}
}
