package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/tracing/dashboard"
)

// pagesWorkload times single requests to one dashboard, which lasts for all rounds.
func pagesWorkload(on store) workload {
	w := workload{name: "pages-" + string(on), about: "dashboard pages with 1,000,000 events that two paused subscriptions have yet to read, " +
		"1,000 poisoned messages and a full window of traces"}
	var site string
	for _, page := range [][2]string{
		{"/", "poisoned"}, {"/traces", "sale.made"}, {"/traces?q=nothing", "No trace matches"}, {"/events", "sale.made"},
		{"/events?stream=old-00000000", "paused waiting"}, {"/poison", "Redrive all"}, {"/subscriptions", "paused"}, {"/subscriptions/sales.mail", "Retry now"},
	} {
		w.sides = append(w.sides, side{page[0], 1, func(ctx context.Context, t *trial) (err error) {
			if site == "" {
				if site, err = crowdedDashboard(ctx, t, on); err != nil {
					return err
				}
			}
			if !t.smoke {
				again.Sleep(ctx, time.Second, nil) // until the last reading of the store has expired
			}
			return t.time(func() error {
				html, err := call(ctx, http.DefaultClient, http.MethodGet, site+page[0], "")
				if err == nil && !strings.Contains(html, page[1]) {
					err = fmt.Errorf("the page lacks %q", page[1])
				}
				return err
			})
		}})
	}
	return w
}

func crowdedDashboard(ctx context.Context, t *trial, on store) (string, error) {
	lasting := t.lab.lasting
	base, err := stack{store: on}.build(ctx, lasting)
	if err != nil {
		return "", err
	}
	var repo *framework.Repository[order]
	var operator *framework.Operator
	var console *dashboard.Dashboard
	refuse := framework.OnFunc(func(context.Context, sale) error { return framework.Permanent(errors.New("550 no such user")) })
	topic, poisoned := salesTopic(), t.shrink(1000)
	_, err = lasting.start(ctx, base, lasting.traced(), fx.Populate(&repo, &operator, &console), framework.Aggregate[order](topic, "order"),
		framework.Subscribe(topic, "mail", refuse), framework.Subscribe(topic, "paused", refuse))
	create := func(prefix string, n int) error {
		return spread(ctx, writers, n, func(ctx context.Context, n int) error { return repo.Create(ctx, fmt.Sprint(prefix, n), newSale(n, n)) })
	}
	for _, step := range []func() error{
		func() error { return operator.Pause(ctx, "sales.paused") },
		func() error { return create("bad-", poisoned) },
		func() error {
			return until(ctx, 50*time.Millisecond, func() (bool, error) {
				status, err := operator.Status(ctx, "sales.mail")
				return status.Poisoned == int64(poisoned), err
			})
		},
		func() error { return operator.Pause(ctx, "sales.mail") },
		func() error { return fill(ctx, repo, t.shrink(960_000)) },
		func() error { return create("new-", t.shrink(40_000)) },
	} {
		if err == nil {
			err = step()
		}
	}
	if err != nil {
		return "", err
	}
	return console.URL(), nil
}
