// Package faults owns the fault suite: a seeded run of real producers, consumers,
// brokers and databases, which it kills and cuts off while events flow, and then has
// judged by package check. docs/faults.md describes the method.
//
// The processes are copies of the running program, so its main function, or its
// TestMain, begins with [roles.Play].
package faults

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/millrace/millrace/internal/faults/roles"
	"github.com/millrace/millrace/internal/faults/script"
)

// The transports that a run can use.
const (
	RabbitMQ = "rabbitmq"
	Embedded = "embedded"
)

// The stores that a run can use.
const (
	SQLite   = "sqlite"
	Postgres = "postgres"
)

// Config describes a run.
type Config struct {
	script.Script
	Faults    int
	Transport string
	Store     string
	// Nodes is the size of the RabbitMQ cluster, and Replicas the number of
	// processes in each role.
	Nodes, Replicas int
	// Partitions splits each ordered subscription, unless it is 1.
	Partitions int
	// Packed turns packing on for both topics.
	Packed bool
	Break  roles.Sabotage
	// Patience bounds each wait: for a recovery, and for the run to settle.
	Patience time.Duration
	// Progress gets a line for each fault.
	Progress io.Writer
}

// minShare is the fewest events per fault with which one can still be aimed at
// moving events.
const minShare = 100

func (c Config) validate() error {
	switch {
	case c.Transport != RabbitMQ && c.Transport != Embedded:
		return fmt.Errorf("-transport is %s or %s, not %q", RabbitMQ, Embedded, c.Transport)
	case c.Store != SQLite && c.Store != Postgres:
		return fmt.Errorf("-store is %s or %s, not %q", SQLite, Postgres, c.Store)
	case c.Partitions < 1 || c.Partitions > 64:
		return errors.New("-partitions is from 1 to 64")
	case c.Break != "" && c.Break != roles.BreakInbox && c.Break != roles.BreakHolds:
		return fmt.Errorf("-break is %s or %s, not %q", roles.BreakInbox, roles.BreakHolds, c.Break)
	case c.Nodes < 1 || c.Nodes == 2:
		return errors.New("-nodes is 1, or at least 3 so that a majority outlives a kill")
	case c.Nodes > 1 && c.Transport == Embedded:
		return errors.New("-nodes needs -transport rabbitmq")
	case c.Packed && c.Transport == Embedded:
		return errors.New("-packed needs -transport rabbitmq")
	case c.Replicas < 1 || c.Faults < 1 || c.Patience <= 0:
		return errors.New("-replicas, -faults and -patience must be positive")
	case c.Keys < 20:
		return errors.New("-keys must be at least 20, so that events flow past the sick ones")
	case c.Events/4 < c.Keys || c.Events/minShare < c.Faults:
		return fmt.Errorf("-events must be at least 4 for each key and %d for each fault", minShare)
	default:
		return nil
	}
}
