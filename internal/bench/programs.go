package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/testenv"
	"github.com/millrace/millrace/plugins/connect"
)

// programWorkloads time what users start, as processes. They build it first.
func programWorkloads() []workload {
	servers := stack{store: onPostgres, broker: true}
	return []workload{
		{widePrefix + "shop", "the shop's executable: from its start to /readyz, and its use of a core while idle", []side{
			{"ready, new database", 1, ready(1)},
			{"ready, again", 1, ready(2)},
			{"idle, embedded", 1, idle(stack{store: onSQLite})},
			{"idle, on servers", 1, idle(servers)},
		}},
		{widePrefix + "command", "the millrace command on SQLite, from its start to its end", []side{
			{"publish one", 1, command(false, "publish")},
			{"publish 100,000", 100_000, command(false, "publish")},
			{"events, 100,000", 100_000, command(false, "events", "--limit=0", "--json")},
			{"poison list, 10,000", 10_000, command(true, "poison", "list", "--json")},
			{"poison redrive, 10,000", 10_000, command(true, "poison", "redrive", "sales.stock", "--all", "--yes")},
			{"replay, 10,000", 10_000, command(false, "replay", "sales.stock", "--since=1h", "--yes")},
			{"subscriptions list", 1, command(false, "subscriptions", "list")},
			{"doctor", 1, command(false, "doctor")},
		}},
	}
}

// program builds a main package of the project, once.
func (l *lab) program(ctx context.Context, pkg string) (string, error) {
	if path := l.programs[pkg]; path != "" {
		return path, nil
	}
	dir, err := l.lasting.tempDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, filepath.Base(pkg))
	if output, err := exec.CommandContext(ctx, "go", "-C", "../..", "build", "-o", path, "./"+pkg).CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w: %s", pkg, err, output)
	}
	l.programs[pkg] = path
	return path, nil
}

// startShop returns once the shop is ready, with how long that took.
func (t *trial) startShop(ctx context.Context, database, broker string) (pid int, took time.Duration, stop func() error, err error) {
	path, errProgram := t.lab.program(ctx, "examples/shop")
	dir, errDir := t.tempDir()
	addr, errAddr := testenv.FreeAddr()
	if err := errors.Join(errProgram, errDir, errAddr); err != nil {
		return 0, 0, nil, err
	}
	shop := exec.CommandContext(ctx, path, "serve")
	shop.Dir = dir
	shop.Env = append(os.Environ(), "DATABASE_URL="+database, "AMQP_URL="+broker, "SMTP_URL=", "SHOP_ADDR="+addr, "DASHBOARD_ADDR=127.0.0.1:0")
	began := time.Now()
	if err := shop.Start(); err != nil {
		return 0, 0, nil, err
	}
	stop = func() error { return errors.Join(shop.Process.Signal(syscall.SIGTERM), shop.Wait()) }
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	err = until(ctx, time.Millisecond, func() (bool, error) {
		_, err := call(ctx, client, http.MethodGet, "http://"+addr+"/readyz", "")
		if time.Since(began) > time.Minute {
			return false, fmt.Errorf("the shop is not ready: %w", errors.Join(err, stop()))
		}
		return err == nil, nil
	})
	return shop.Process.Pid, time.Since(began), stop, err
}

// ready times the last of some starts on one database.
func ready(starts int) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		database, err := t.sqliteFile()
		for i := 0; i < starts && err == nil; i++ {
			var stop func() error
			if _, t.elapsed, stop, err = t.startShop(ctx, database, ""); err == nil {
				err = stop()
			}
		}
		return err
	}
}

func idle(on stack) func(context.Context, *trial) error {
	const settle, watch = time.Second, 5 * time.Second
	return func(ctx context.Context, t *trial) error {
		database, broker, err := on.locate(ctx, t)
		if err != nil {
			return err
		}
		pid, _, stop, err := t.startShop(ctx, database, broker)
		if err != nil {
			return err
		}
		t.cleanup(stop)
		again.Sleep(ctx, settle, nil)
		before, errBefore := timeRun(pid)
		again.Sleep(ctx, watch, nil)
		after, errAfter := timeRun(pid)
		t.cost, t.unit = 100*(after-before).Seconds()/watch.Seconds(), "% of a core"
		return errors.Join(errBefore, errAfter)
	}
}

// command runs millrace on a store with the trial's events, which may all be
// poisoned. Given "publish", it sends them itself.
func command(poisoned bool, args ...string) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		path, errProgram := t.lab.program(ctx, "framework/cmd/millrace")
		database, errFile := t.sqliteFile()
		if err := errors.Join(errProgram, errFile); err != nil {
			return err
		}
		var input, output bytes.Buffer
		args, logged := args, t.events
		if args[0] == "publish" {
			args, logged = []string{"publish", "sales", sale{}.EventType()}, 0
			for _, event := range sales(0, t.events) {
				_ = json.NewEncoder(&input).Encode(event) // a sale always encodes
			}
		}
		if err := prepare(ctx, database, logged, poisoned); err != nil {
			return err
		}
		run := exec.CommandContext(ctx, path, append(args, "--database", database)...)
		run.Env, run.Stdin, run.Stdout = append(os.Environ(), "AMQP_URL="), &input, &output
		if err := t.time(run.Run); err != nil {
			return err
		}
		t.cpu = cpu{} // which has missed the process that did the work
		lines, counted := bytes.Count(output.Bytes(), []byte("\n")), strings.Contains(strings.ReplaceAll(output.String(), ",", ""), fmt.Sprint(t.events))
		if asJSON := args[len(args)-1] == "--json"; asJSON && lines != t.events || !asJSON && t.events > 1 && !counted {
			return fmt.Errorf("it does not account for %d events: %.200s", t.events, &output)
		}
		return nil
	}
}

// prepare leaves a stopped service's store.
func prepare(ctx context.Context, database string, events int, poisoned bool) error {
	var publisher *framework.Publisher
	var operator *framework.Operator
	service, topic := &trial{}, salesTopic()
	_, err := service.start(ctx, connect.Store(database), connect.Transport(""), fx.Populate(&publisher, &operator),
		framework.Subscribe(topic, "stock", framework.OnFunc(func(context.Context, sale) error {
			if poisoned {
				return framework.Permanent(errors.New("no such article"))
			}
			return nil
		})))
	if err == nil {
		err = publisher.Publish(ctx, topic, sales(0, events)...)
	}
	if err == nil {
		err = until(ctx, 50*time.Millisecond, func() (bool, error) {
			status, err := operator.Status(ctx, "sales.stock")
			return status.Backlog == 0 && (!poisoned || status.Poisoned == int64(events)), err
		})
	}
	return errors.Join(err, service.end())
}
