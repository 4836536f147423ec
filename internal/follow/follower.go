// Package follow owns the reading of the event log from a saved position.
package follow

import (
	"context"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
)

// Follower passes the log to Visit, page by page.
type Follower struct {
	Log   driver.Log
	Topic string // empty for all
	// Position moves past each page that Visit accepts.
	Position int64
	Visit    func(driver.Page) error
}

// CatchUp visits pages up to the end of the log.
func (f *Follower) CatchUp(ctx context.Context) error {
	for {
		page, err := f.Log.Read(ctx, f.Topic, f.Position)
		if err != nil || page.Through == f.Position {
			return err
		}
		if err := f.Visit(page); err != nil {
			return err
		}
		f.Position = page.Through
		if !page.More {
			return nil
		}
	}
}

// Follow visits pages as they are appended. It returns nil when ctx ends.
func (f *Follower) Follow(ctx context.Context) error {
	for {
		appended := f.Log.Appended()
		if err := f.CatchUp(ctx); err != nil && ctx.Err() == nil {
			return err
		}
		if !again.Sleep(ctx, again.Tick(f.Log.PollEvery()), appended) {
			return nil
		}
	}
}

// Placer gives the events of a log their places, in the order of the log.
type Placer struct {
	Log  driver.Log
	id   string
	last map[string]driver.Mark // by topic
}

// Messages returns the messages of the next page, each with its place.
func (p *Placer) Messages(ctx context.Context, page driver.Page) (messages []driver.Message, err error) {
	if p.id == "" {
		if p.id, err = p.Log.LogID(ctx); err != nil {
			return nil, err
		}
		p.last = map[string]driver.Mark{}
	}
	messages = make([]driver.Message, len(page.Entries))
	for i, entry := range page.Entries {
		m := entry.Message
		previous, known := p.last[m.Topic]
		if !known {
			if previous, err = p.Log.Last(ctx, m.Topic, entry.Position-1); err != nil {
				return nil, err
			}
		}
		m.Place = driver.Place{Log: p.id, Position: entry.Position, Previous: previous}
		messages[i], p.last[m.Topic] = m, driver.Mark{Position: entry.Position, Time: m.Time}
	}
	return messages, nil
}
