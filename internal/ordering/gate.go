// Package ordering owns the gate that lets through one item per key, in order,
// and a limited number in all.
package ordering

import (
	"context"
	"slices"
	"sync"

	"github.com/millrace/millrace/internal/wake"
)

// Gate queues items by key. Items with the empty key wait for no other. Keys
// take turns, so a busy key does not starve the rest.
type Gate[T any] struct {
	limit   int
	changed wake.Signal

	mu      sync.Mutex
	lines   map[string]*line[T]
	ready   []*line[T] // those with an item waiting and none out
	running map[*line[T]]T
}

type line[T any] struct {
	key     string
	waiting []T
}

// Pass is an item that has been let through. It ends with Done or Return.
type Pass[T any] struct {
	Item T
	gate *Gate[T]
	line *line[T]
}

// New returns a gate that has at most limit items out at a time.
func New[T any](limit int) *Gate[T] {
	return &Gate[T]{limit: limit, lines: map[string]*line[T]{}, running: map[*line[T]]T{}}
}

// Push adds an item behind the others of its key.
func (g *Gate[T]) Push(key string, item T) {
	g.mu.Lock()
	defer g.mu.Unlock()
	l := g.line(key)
	l.waiting = append(l.waiting, item)
}

func (g *Gate[T]) line(key string) *line[T] {
	l := g.lines[key]
	if l == nil {
		l = &line[T]{key: key}
		if key != "" {
			g.lines[key] = l
		}
		g.ready = append(g.ready, l)
		if len(g.running) < g.limit {
			g.changed.Fire()
		}
	}
	return l
}

// Next waits for an item that may run. It returns false once ctx has ended.
func (g *Gate[T]) Next(ctx context.Context) (Pass[T], bool) {
	for ctx.Err() == nil {
		g.mu.Lock()
		if len(g.ready) > 0 && len(g.running) < g.limit {
			l := shift(&g.ready)
			item := shift(&l.waiting)
			g.running[l] = item
			g.mu.Unlock()
			return Pass[T]{item, g, l}, true
		}
		changed := g.changed.Next()
		g.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return Pass[T]{}, false
}

func shift[T any](queue *[]T) T {
	var zero T
	first := (*queue)[0]
	(*queue)[0] = zero
	*queue = (*queue)[1:]
	return first
}

// Done lets the next item of the key through.
func (p Pass[T]) Done() { p.release(false) }

// Return puts the item back at the front of its key, behind the other keys.
func (p Pass[T]) Return() { p.release(true) }

// Behind returns up to n of the items that wait for this one. They go on waiting.
func (p Pass[T]) Behind(n int) []T {
	p.gate.mu.Lock()
	defer p.gate.mu.Unlock()
	return slices.Clone(p.line.waiting[:min(n, len(p.line.waiting))])
}

// Skip removes the next item of the key if it matches, and reports whether it did.
func (p Pass[T]) Skip(match func(T) bool) bool {
	p.gate.mu.Lock()
	defer p.gate.mu.Unlock()
	skip := len(p.line.waiting) > 0 && match(p.line.waiting[0])
	if skip {
		shift(&p.line.waiting)
	}
	return skip
}

func (p Pass[T]) release(again bool) {
	g, l := p.gate, p.line
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.running, l)
	if again {
		l.waiting = slices.Insert(l.waiting, 0, p.Item)
	}
	if len(l.waiting) > 0 {
		g.ready = append(g.ready, l)
	} else {
		delete(g.lines, l.key)
	}
	if len(g.ready) > 0 || len(g.running) == 0 {
		g.changed.Fire()
	}
}

// Drop removes the waiting items that match.
func (g *Gate[T]) Drop(match func(T) bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for l := range g.running {
		l.waiting = slices.DeleteFunc(l.waiting, match)
	}
	g.ready = slices.DeleteFunc(g.ready, func(l *line[T]) bool {
		if l.waiting = slices.DeleteFunc(l.waiting, match); len(l.waiting) > 0 {
			return false
		}
		delete(g.lines, l.key)
		return true
	})
}

// Each calls visit, under the gate's lock, for every item that is out or waits.
func (g *Gate[T]) Each(visit func(T)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	lines := slices.Clone(g.ready)
	for l, item := range g.running {
		visit(item)
		lines = append(lines, l)
	}
	for _, l := range lines {
		for _, item := range l.waiting {
			visit(item)
		}
	}
}

// Wait returns once no item is out.
func (g *Gate[T]) Wait() {
	for {
		g.mu.Lock()
		out, changed := len(g.running), g.changed.Next()
		g.mu.Unlock()
		if out == 0 {
			return
		}
		<-changed
	}
}

// Len returns the number of items that are out, and of other keys that have some waiting.
func (g *Gate[T]) Len() (out, waiting int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.running), len(g.ready)
}
