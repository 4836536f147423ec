package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/internal/testenv"
)

func TestMain(m *testing.M) {
	drainIfAsked()
	m.Run()
}

func TestEventHas256Bytes(t *testing.T) {
	for _, n := range []int{0, 999_999} {
		body, err := json.Marshal(newSale(n, n))
		require.NoError(t, err)
		assert.Len(t, body, 256)
	}
}

func TestTallyNoticesAnEventThatStandsInForAnother(t *testing.T) {
	handled := newTally(2, 1)
	handled.count(newSale(0, 0))
	handled.count(newSale(0, 0))
	assert.ErrorContains(t, handled.wait(t.Context()), "totals are wrong")
}

func TestWhatTrialsShareEndsWithTheirWorkload(t *testing.T) {
	ended := 0
	share := side{"share", 1, func(_ context.Context, of *trial) error {
		assert.Zero(t, ended, "a later round still needs it")
		of.lab.lasting.cleanup(func() error { ended++; return nil })
		return nil
	}}
	_, err := plan{rounds: 2, scale: 1}.measure(t.Context(), &lab{}, workload{sides: []side{share}})
	require.NoError(t, err)
	assert.Equal(t, 2, ended, "it would load the workloads that follow")
}

func TestEverySideGetsItsTotalsRight(t *testing.T) {
	lab := &lab{}
	defer func() { assert.NoError(t, lab.close()) }()
	for _, w := range workloads() {
		t.Run(w.name, func(t *testing.T) {
			results, err := plan{rounds: 1, scale: 0.001}.measure(t.Context(), lab, w)
			if errors.Is(err, testenv.ErrNotInstalled) && os.Getenv("CI") != "true" {
				t.Skip(err)
			}
			require.NoError(t, err)

			var out bytes.Buffer
			if printJSON(&out, w, results); !w.compares() {
				assert.Empty(t, out.String(), "its sides are no peers of each other")
				return
			}
			var line struct{ Workload string }
			require.NoError(t, json.NewDecoder(&out).Decode(&line))
			assert.Equal(t, w.name, line.Workload)
		})
	}
}
