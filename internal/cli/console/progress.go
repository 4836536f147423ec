package console

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/progress"
)

const progressEvery = 2 * time.Second

// Note writes a remark to standard error, as a line of JSON under --json.
func Note(command *cobra.Command, format string, args ...any) {
	note := fmt.Sprintf(format, args...)
	if IsJSON(command) {
		_ = writeJSON(command.ErrOrStderr(), map[string]string{"note": note}) // there is nowhere else to report to
	} else {
		command.PrintErrln(Line(note))
	}
}

// Track runs work, and notes every few seconds what it has given [progress.Add].
func Track(command *cobra.Command, what string, work func(context.Context) error) error {
	var done atomic.Int64
	var reporter sync.WaitGroup
	defer reporter.Wait()
	ctx, stop := context.WithCancel(command.Context())
	defer stop()
	reporter.Go(func() {
		for began := time.Now(); again.Sleep(ctx, progressEvery, nil); {
			if n, took := done.Load(), time.Since(began).Round(time.Second); n > 0 {
				Note(command, "%s: %d so far, after %s", what, n, took)
			} else {
				Note(command, "still working, after %s", took)
			}
		}
	})
	return work(progress.With(ctx, &done))
}
