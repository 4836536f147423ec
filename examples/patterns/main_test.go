package main

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/internal/testenv"
)

var rabbit testenv.Shared

func TestMain(m *testing.M) {
	defer rabbit.Close()
	m.Run()
}

// byChance matches what may differ between runs: which worker gets a job, and how many
// pulls it takes until the relay has sent every job.
var byChance = regexp.MustCompile(`worker-[12] |pulled \d\n`)

// output runs all patterns, and returns the lines of each.
func output(t *testing.T, url string) map[string][]string {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var out strings.Builder
	require.NoError(t, run(ctx, &out, url, nil), "after:\n%s", &out)
	sections := map[string][]string{}
	for _, section := range strings.Split(byChance.ReplaceAllString(out.String(), ""), "== ")[1:] {
		lines := strings.Split(strings.TrimSpace(section), "\n")
		sections[lines[0]] = lines[1:]
	}
	return sections
}

func check(t *testing.T, got map[string][]string, existing ...string) {
	want := map[string][]string{
		"broadcast": {"viewer-1 shows: deploy started", "viewer-1 shows: deploy finished", "viewer-2 shows: deploy started", "viewer-2 shows: deploy finished"},
		"direct":    {"journal gets warning: disk at 80%", "journal gets critical: disk full", "pager gets critical: disk full"},
		"existing":  existing,
		"protobuf":  {"roof is at 21.5 degrees, sent as application/x-protobuf"},
		"pull":      {"exports orders", "exports refunds"},
		"request":   {"3 of tea cost 1350 cents", "call quote: article cocoa: not found"},
		"wildcard":  {"france gets fr.lyon.delivered", "france gets fr.nice.lost", "claims gets de.kiel.lost", "claims gets fr.nice.lost"},
		"workqueue": {"writes to sales@example.com", "writes to support@example.com", "writes to billing@example.com"},
	}
	require.Len(t, got, len(want))
	for name, lines := range want {
		t.Run(name, func(t *testing.T) { require.ElementsMatch(t, lines, got[name]) })
	}
}

func TestEmbedded(t *testing.T) {
	t.Parallel()
	check(t, output(t, ""), "only a broker has topology that others own: set AMQP_URL")
}

// The second run finds the queues of the first, and has a new store.
func TestRabbitMQ(t *testing.T) {
	t.Parallel()
	url := rabbit.VHost(t)
	for _, turn := range []string{"first", "second"} {
		t.Run(turn, func(t *testing.T) { check(t, output(t, url), "archive gets invoice A-17", "ledger gets invoice A-17") })
	}
}

func TestAnUnknownNameRunsNothing(t *testing.T) {
	var out strings.Builder
	require.ErrorContains(t, run(t.Context(), &out, "", []string{"direct", "fanin"}), `no pattern "fanin"; choose from broadcast, direct,`)
	require.Empty(t, out.String())
}
