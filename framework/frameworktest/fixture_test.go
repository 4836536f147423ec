package frameworktest_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/millrace/millrace/framework"
)

type Placed struct {
	Order string `json:"order"`
}

func (Placed) EventType() string { return "order.placed" }

type Paid struct {
	Order string `json:"order"`
	Cents int    `json:"cents"`
	memo  string
}

func (Paid) EventType() string  { return "order.paid" }
func (p Paid) EventKey() string { return p.Order }
func (p *Paid) Validate() error {
	if p.Cents < 0 {
		return errors.New("cents is negative")
	}
	return nil
}

type Reminded struct {
	Order string `json:"order"`
}

func (Reminded) EventType() string { return "order.reminded" }

var (
	orders    = framework.Fanout("orders", Placed{}, Paid{})
	reminders = framework.Fanout("reminders", Reminded{})

	points = framework.Migrations("points", fstest.MapFS{
		"1_points.sql": {Data: []byte("-- +goose Up\nCREATE TABLE points (cents INTEGER NOT NULL);")},
	}, ".")
)

func addPoints(ctx context.Context, tx framework.Tx, paid Paid) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO points (cents) VALUES ($1)`, paid.Cents)
	return err
}

// spy is a test whose failures are its result.
type spy struct {
	testing.TB
	failures strings.Builder
	cleanups []func()
}

func (s *spy) Error(args ...any)                 { fmt.Fprintln(&s.failures, args...) }
func (s *spy) Errorf(format string, args ...any) { s.Error(fmt.Sprintf(format, args...)) }
func (s *spy) Fatal(args ...any)                 { s.Error(args...); runtime.Goexit() }
func (s *spy) Fatalf(format string, args ...any) { s.Fatal(fmt.Sprintf(format, args...)) }
func (s *spy) Cleanup(fn func())                 { s.cleanups = append(s.cleanups, fn) }

// failuresOf runs a test, and returns what it fails with.
func failuresOf(t *testing.T, test func(testing.TB)) string {
	s := &spy{TB: t}
	var running sync.WaitGroup
	running.Go(func() { test(s) })
	running.Wait()
	for _, cleanup := range s.cleanups {
		cleanup()
	}
	return s.failures.String()
}
