package testenv

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"
)

const (
	// patience bounds every wait. It is generous because test binaries boot
	// servers side by side on small machines.
	patience     = 3 * time.Minute
	pollInterval = 25 * time.Millisecond
	logTail      = 4 << 10
)

// await polls until ready returns nil. It gives up, quoting the end of the
// server's log, when the server exits or ctx ends.
func await(ctx context.Context, server *Process, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(pollInterval):
			continue
		case <-server.Exited():
			err = fmt.Errorf("%s is not running: %w", server.Path, err)
		case <-ctx.Done():
			err = fmt.Errorf("%w: %w", ctx.Err(), err)
		}
		log := server.Log()
		return fmt.Errorf("%w\nits log ends:\n%s", err, log[max(0, len(log)-logTail):])
	}
}

// AwaitHTTP waits until the program answers a GET of url with 200. If it exits first,
// the error quotes the end of its log.
func (p *Process) AwaitHTTP(ctx context.Context, url string) error {
	return await(ctx, p, func(ctx context.Context) error { return callJSON(ctx, http.MethodGet, url, nil, nil) })
}

func listening(addr string) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}
