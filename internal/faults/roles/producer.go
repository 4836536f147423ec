package roles

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/fx"
	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/internal/faults/record"
	"github.com/millrace/millrace/internal/faults/script"
)

const (
	// writers is the number of appends that a producer has under way at once.
	writers = 32
	// pollEvery is how often a producer reads its allowance, or tries again.
	pollEvery = 10 * time.Millisecond
)

// account is the aggregate. Only the version of its stream matters.
type account struct{}

func (*account) Apply(framework.Event) {}

// producer makes the script's appends for the keys of its replica. It learns where
// to go on from the store, as any service would.
type producer struct {
	spec     Spec
	accounts *framework.Repository[account]
	record   *record.File

	allowed  atomic.Int64
	finished atomic.Bool
}

func producerModule(s Spec) fx.Option {
	return fx.Options(framework.Aggregate[account](s.sent(accounts()), "account"), fx.Provide(newProducer))
}

func newProducer(spec Spec, accounts *framework.Repository[account], lifecycle fx.Lifecycle, app fx.Shutdowner) (*producer, error) {
	file, err := spec.Folder.Record(Producer)
	if err != nil {
		return nil, err
	}
	p := &producer{spec: spec, accounts: accounts, record: file}
	ctx, stop := context.WithCancel(context.Background())
	var tasks sync.WaitGroup
	lifecycle.Append(fx.StartStopHook(func() {
		tasks.Go(func() {
			for pause(ctx) == nil {
				p.allowed.Store(int64(spec.Folder.allowance()))
			}
		})
		tasks.Go(func() {
			if err := p.run(ctx); err != nil && ctx.Err() == nil {
				slog.Error("the producer cannot go on", "error", err)
				_ = app.Shutdown(fx.ExitCode(1)) // which fails only if the app is stopping
			}
		})
	}, func() error {
		stop()
		tasks.Wait()
		return file.Close()
	}))
	return p, nil
}

func (p *producer) run(ctx context.Context) error {
	var shares [writers][]script.Step
	for _, step := range p.spec.Script.Steps() {
		if step.Key%p.spec.Replicas == p.spec.Replica {
			writer := step.Key / p.spec.Replicas % writers
			shares[writer] = append(shares[writer], step)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, steps := range shares {
		group.Go(func() error { return p.write(ctx, steps) })
	}
	err := group.Wait()
	p.finished.Store(err == nil)
	return err
}

// write takes steps in order. After an outage or a conflict it loads the stream again.
func (p *producer) write(ctx context.Context, steps []script.Step) error {
	versions := map[int]int{}
	for len(steps) > 0 {
		step := steps[0]
		version, known := versions[step.Key]
		var err error
		switch {
		case int64(step.After) >= p.allowed.Load():
			err = pause(ctx)
		case !known:
			versions[step.Key], err = p.load(ctx, step.Key)
		case version < step.Last:
			versions[step.Key], err = step.Last, p.append(ctx, step, version)
		default:
			steps = steps[1:]
		}
		if errors.Is(err, framework.ErrUnavailable) || errors.Is(err, framework.ErrConflict) {
			slog.Warn("trying again", "error", err)
			delete(versions, step.Key)
			err = pause(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *producer) load(ctx context.Context, key int) (int, error) {
	_, version, err := p.accounts.Load(ctx, streamID(key))
	if errors.Is(err, framework.ErrNotFound) {
		return 0, nil
	}
	return int(version), err
}

// append notes its intent before the call, and a definite outcome after it.
func (p *producer) append(ctx context.Context, step script.Step, version int) error {
	// The token is not seeded, since a second try must differ from the first.
	line := record.Line{
		What: record.Offered, Life: p.spec.Life,
		Key: step.Key, Version: version + 1, Count: step.Last - version, Token: uint64(rand.Int64()),
	}
	events := make([]framework.Event, line.Count)
	for i := range events {
		events[i] = accountEvent(Entry{Key: line.Key, Version: line.Version + i, Token: line.Token})
	}
	if err := p.record.Add(line); err != nil {
		return err
	}
	err := p.accounts.Append(ctx, streamID(step.Key), int64(version), events...)
	switch {
	case err == nil:
		line.What = record.Accepted
	case errors.Is(err, framework.ErrConflict):
		line.What = record.Refused
	default:
		return err
	}
	if err := p.record.Add(line); err != nil {
		return err
	}
	return err
}

func pause(ctx context.Context) error {
	select {
	case <-time.After(pollEvery):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
