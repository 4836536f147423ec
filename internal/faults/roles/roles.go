// Package roles owns the apps that a fault run starts and kills. They use Millrace's
// public API, with default settings but for short waits between attempts.
package roles

import (
	"encoding/json"
	"fmt"
	"os"

	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/internal/faults/script"
	"github.com/millrace/millrace/plugins/embedded"
	"github.com/millrace/millrace/plugins/rabbitmq"
)

// The names of the roles, their subscriptions and their records. The Ledger role
// also runs the subscription Audit.
const (
	// Producer appends to the streams.
	Producer = "producer"
	// Ledger writes a row and emits a follow-up event, in a transaction.
	Ledger = "ledger"
	// Audit writes a row for each follow-up event, in a transaction.
	Audit = "audit"
	// Journal appends to a file, in order.
	Journal = "journal"
	// Tally appends to a file, in any order, and has no store.
	Tally = "tally"
)

// Spec tells a process what to be.
type Spec struct {
	Role              string
	Replica, Replicas int
	// Partitions is that of each ordered subscription.
	Partitions int
	Packed     bool
	// Life numbers this start among all those of the run.
	Life   int
	Script script.Script
	Folder Folder
	// Addr is where the process serves HTTP.
	Addr string
	// Store is empty for none, and Broker for the embedded transport.
	Store  Store
	Broker string
	Break  Sabotage
}

const specVariable = "MILLRACE_FAULTS_ROLE"

// Env returns the KEY=value pair that makes [Play] act on s.
func (s Spec) Env() (string, error) {
	text, err := json.Marshal(s)
	return specVariable + "=" + string(text), err
}

// Play runs the role that the environment names, and exits. It returns at once if
// there is none.
func Play() {
	text, ok := os.LookupEnv(specVariable)
	if !ok {
		return
	}
	var spec Spec
	err := json.Unmarshal([]byte(text), &spec)
	if err == nil {
		fmt.Printf("life %d begins\n", spec.Life)
		err = framework.Run(spec.Role, spec.options()...)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func (s Spec) options() []fx.Option {
	options := []fx.Option{fx.Supply(s), framework.HTTP(s.Addr), fx.Invoke(addConsole), s.Break.option()}
	if s.Store != "" {
		options = append(options, s.Store.module())
	}
	if s.Broker != "" {
		options = append(options, rabbitmq.Module(s.Broker))
	} else {
		options = append(options, embedded.Module())
	}
	switch s.Role {
	case Producer:
		return append(options, producerModule(s))
	case Ledger:
		return append(options, ledgerModule(s, framework.Partitions(s.Partitions)))
	case Journal:
		return append(options, scribeModule(s, Journal, framework.Partitions(s.Partitions)))
	case Tally:
		return append(options, scribeModule(s, Tally, framework.Unordered()))
	default:
		return append(options, fx.Error(fmt.Errorf("there is no role %q", s.Role)))
	}
}
