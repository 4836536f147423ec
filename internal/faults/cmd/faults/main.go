// Command faults runs the fault suite, as docs/faults.md describes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/millrace/millrace/internal/faults"
	"github.com/millrace/millrace/internal/faults/cmd/internal/command"
	"github.com/millrace/millrace/internal/faults/roles"
)

func main() {
	roles.Play()

	config := faults.Config{Progress: os.Stdout}
	flag.Uint64Var(&config.Seed, "seed", 1, "decides the appends, the failing attempts and the faults")
	flag.IntVar(&config.Events, "events", 100_000, "number of events")
	flag.IntVar(&config.Keys, "keys", 1000, "number of streams")
	flag.IntVar(&config.Faults, "faults", 50, "number of faults")
	flag.StringVar(&config.Transport, "transport", faults.RabbitMQ, "rabbitmq or embedded")
	flag.StringVar(&config.Store, "store", faults.SQLite, "sqlite or postgres")
	flag.IntVar(&config.Nodes, "nodes", 1, "RabbitMQ nodes; in a cluster, a kill hits the leader of a queue")
	flag.IntVar(&config.Replicas, "replicas", 1, "processes in each role")
	flag.IntVar(&config.Partitions, "partitions", 1, "partitions of each ordered subscription")
	flag.BoolVar(&config.Packed, "packed", false, "send the events of both topics in packs")
	flag.StringVar((*string)(&config.Break), "break", "", "break the consumers' inbox or holds, to see the run fail")
	flag.DurationVar(&config.Patience, "patience", 5*time.Minute, "longest wait for a recovery, or for the run to settle")
	flag.Parse()

	command.Run("faults", fmt.Sprint("logs, records and stores of seed ", config.Seed), func(ctx context.Context, dir string) error {
		report, err := faults.Run(ctx, config, dir)
		if report != nil {
			if fmt.Print("\n", report); !report.Passed() {
				err = errors.Join(errors.New("the run failed"), err)
			}
		}
		return err
	})
}
