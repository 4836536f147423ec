package again_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/failure"
)

func TestARefusalIsLoggedOnceAndAnOutageTwiceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		causes := []error{errors.New("may not write"), errors.New("may not read"), failure.Outage(errors.New("is down"))}
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 6*time.Minute-time.Second)
		defer cancel()
		require.Error(t, again.Until(ctx, slog.New(slog.NewTextHandler(&log, nil)), "work", func() error {
			return causes[time.Since(began)/(2*time.Minute)]
		}))
		assert.Equal(t, 1, strings.Count(log.String(), "may not write"))
		assert.Equal(t, 1, strings.Count(log.String(), "may not read"))
		assert.Equal(t, 4, strings.Count(log.String(), "is down"))
	})
}
