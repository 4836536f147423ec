package groupcommit

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/failure"
)

// stallTime is how long one transaction may keep the others waiting.
const stallTime = 15 * time.Second

// lane is a queue of jobs, and the goroutine that runs them on one connection.
type lane struct {
	*Group
	conn       *connection // belongs to the loop
	capacity   int         // how many jobs a round is likely to have time for
	waryUntil  time.Time   // no write is held back before
	committing atomic.Bool

	mu      sync.Mutex
	waiting []*job

	work chan struct{}
	done chan struct{}
}

func startLane(g *Group) *lane {
	l := &lane{Group: g, work: make(chan struct{}, 1), done: make(chan struct{})}
	go l.loop()
	return l
}

// add queues a job, unless the group is closed.
func (l *lane) add(j *job) bool {
	l.mu.Lock()
	open := !l.closed.Load()
	if open {
		l.waiting = append(l.waiting, j)
	}
	l.mu.Unlock()
	l.nudge()
	return open
}

func (l *lane) nudge() {
	select {
	case l.work <- struct{}{}:
	default:
	}
}

// take returns the next job. After a round's first it passes over the jobs that
// are merged, and returns nil at one that needs a transaction of its own.
func (l *lane) take(first bool) *job {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.waiting, func(j *job) bool { return first || j.merger == nil })
	if i < 0 || l.waiting[i].alone && !first {
		return nil
	}
	j := l.waiting[i]
	copy(l.waiting[1:], l.waiting[:i])
	l.waiting[0] = nil
	l.waiting = l.waiting[1:]
	return j
}

func (l *lane) putBack(jobs ...*job) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = slices.Insert(l.waiting, 0, jobs...)
}

func (l *lane) loop() {
	for {
		if j := l.take(true); j != nil {
			l.serve(j)
			continue
		}
		l.mu.Lock()
		finished := l.closed.Load() && len(l.waiting) == 0
		l.mu.Unlock()
		if finished {
			l.disconnect()
			close(l.done)
			return
		}
		<-l.work
	}
}

func (l *lane) serve(first *job) {
	err := l.connect()
	if err == nil && first.merger == nil {
		err = l.begin()
	}
	if err != nil {
		err = fmt.Errorf("begin a transaction: %w", err)
		first.result <- err
		l.failWaiting(err)
		return
	}
	if first.merger != nil {
		l.merge(first)
	} else {
		l.round(first)
	}
	if l.config.Server != nil {
		l.disconnect() // the pool checks the connection, and closes it when it idles
	}
}

func (l *lane) failWaiting(err error) {
	l.mu.Lock()
	waiting := l.waiting
	l.waiting = nil
	l.mu.Unlock()
	for _, j := range waiting {
		j.result <- err
	}
}

// watchForStall turns away the waiting jobs while a transaction overstays. That
// frees a job which waits for a write that it made with an unrelated context.
func (l *lane) watchForStall() (stop func()) {
	var mu sync.Mutex
	var timer *time.Timer
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(stallTime, func() {
		mu.Lock()
		defer mu.Unlock()
		if timer != nil {
			l.failWaiting(failure.Outage(fmt.Errorf("another transaction has held the database for over %s; "+
				"keep transactions short, and inside one pass on the context that it was given", stallTime)))
			timer.Reset(time.Second)
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
	}
}
