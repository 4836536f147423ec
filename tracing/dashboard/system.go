package dashboard

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/millrace/millrace/framework"
)

const (
	// stateLife is how long one reading of the sources serves all pages.
	stateLife = time.Second
	// stateTimeout is how long a source may take before it counts as down.
	stateTimeout = 2 * time.Second
	// slowLag is the lag from which a subscription or a relay is shown as behind.
	slowLag = 10 * time.Second
)

// subscription is one of a source's.
type subscription struct {
	framework.Status
	source Source
}

// health is how something is doing. Its Level is a CSS class.
type health struct{ Level, Text string }

// Health puts the worst first.
func (s subscription) Health() health {
	switch {
	case s.Orphaned != "":
		return health{"bad", "orphaned"}
	case s.Poisoned > 0:
		return health{"bad", count(s.Poisoned) + " poisoned"}
	case s.Waiting != "":
		return health{"bad", "waiting for history"}
	case s.BreakerOpen:
		return health{"bad", "a dependency is down"}
	case s.RebuildError != "":
		return health{"bad", "rebuild failed"}
	case s.Paused:
		return health{"idle", "paused"}
	case s.CatchingUp:
		return health{"warn", "catching up"}
	case s.HeldKeys > 0:
		return health{"warn", count(s.HeldKeys) + " held"}
	case s.Lag > slowLag:
		return health{"warn", duration(s.Lag) + " behind"}
	default:
		return health{"good", "healthy"}
	}
}

// HistoryRead is how far a catch-up has come.
func (s subscription) HistoryRead() int64 { return s.HistoryTotal - s.HistoryLeft }

// state is one reading of all sources.
type state struct {
	Subscriptions []subscription
	// Problems are those of whole sources. Their subscriptions are as last read.
	Problems                []string
	Backlog, Held, Poisoned int64
	at                      time.Time
}

func (s *state) find(queue string) (subscription, error) {
	for _, sub := range s.Subscriptions {
		if sub.Queue == queue {
			return sub, nil
		}
	}
	return subscription{}, fmt.Errorf("subscription %q: %w", queue, framework.ErrNotFound)
}

// system reads the sources when a page needs them, so an unwatched dashboard costs nothing.
type system struct {
	sources []Source

	mu     sync.Mutex
	last   *state
	status [][]framework.Status // by source
}

func newSystem(sources []Source) *system {
	return &system{sources: sources, last: &state{}, status: make([][]framework.Status, len(sources))}
}

// changed makes the next page read the sources again.
func (s *system) changed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = &state{}
}

func (s *system) state(ctx context.Context) *state {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.last.at) < stateLife {
		return s.last
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stateTimeout)
	defer cancel()
	problems := make([]string, len(s.sources))
	var readers sync.WaitGroup
	for i := range s.sources {
		readers.Go(func() { problems[i] = s.read(ctx, i) })
	}
	readers.Wait()

	next := &state{Problems: slices.DeleteFunc(problems, func(p string) bool { return p == "" }), at: time.Now()}
	for i, source := range s.sources {
		for _, status := range s.status[i] {
			if _, err := next.find(status.Queue); err != nil { // two sources may share a store
				next.Subscriptions = append(next.Subscriptions, subscription{status, source})
				next.Backlog, next.Held, next.Poisoned = next.Backlog+status.Backlog, next.Held+status.HeldKeys, next.Poisoned+status.Poisoned
			}
		}
	}
	slices.SortFunc(next.Subscriptions, func(a, b subscription) int { return strings.Compare(a.Queue, b.Queue) })
	s.last = next
	return next
}

// read updates what is known of one source, and returns its problem or "".
func (s *system) read(ctx context.Context, i int) string {
	source := s.sources[i]
	var relay framework.RelayStatus
	status, err := source.Operator.Subscriptions(ctx)
	if err == nil {
		s.status[i] = status
		relay, err = source.Operator.Relay(ctx)
	}
	switch {
	case err != nil:
		return fmt.Sprintf("Cannot read %s: %v", source.Name, err)
	case relay.Lag > slowLag:
		return fmt.Sprintf("The relay of %s is %s behind, with %s events unsent.", source.Name, duration(relay.Lag), count(relay.Backlog))
	}
	var orphans []string
	for _, sub := range status {
		if sub.Orphaned != "" {
			orphans = append(orphans, fmt.Sprintf("%s is orphaned: %s.", sub.Queue, sub.Orphaned))
		}
	}
	return strings.Join(orphans, " ")
}
