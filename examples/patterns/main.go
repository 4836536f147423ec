// Command patterns shows each messaging pattern in a file of its own, and ends.
//
//	go run ./examples/patterns            # all of them
//	go run ./examples/patterns workqueue  # only those that are named
//
// It uses the RabbitMQ at AMQP_URL, and the embedded transport if that is unset. The
// exchanges and queues that it declares stay on the broker, so give it a vhost of its own.
package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"
)

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	err := run(ctx, os.Stdout, os.Getenv("AMQP_URL"), os.Args[1:])
	cancel()
	if err != nil {
		fmt.Fprintln(os.Stderr, "patterns:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, url string, names []string) error {
	patterns := map[string]func(context.Context, *demo) error{
		"broadcast": broadcast, "direct": direct, "existing": existing, "protobuf": protobuf,
		"pull": pull, "request": request, "wildcard": wildcard, "workqueue": workQueue,
	}
	all := slices.Sorted(maps.Keys(patterns))
	if len(names) == 0 {
		names = all
	}
	for _, name := range names {
		if patterns[name] == nil {
			return fmt.Errorf("there is no pattern %q; choose from %s", name, strings.Join(all, ", "))
		}
	}
	for _, name := range names {
		fmt.Fprintln(out, "==", name)
		if err := show(ctx, out, url, patterns[name]); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
