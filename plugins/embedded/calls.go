package embedded

import (
	"context"
	"sync"

	"github.com/millrace/millrace/framework/driver"
)

var _ driver.Calls = (*transport)(nil)

type call struct {
	request driver.Message
	reply   chan driver.Message
}

func (t *transport) DeclareProcedure(_ context.Context, procedure string) error {
	t.requests(procedure)
	return nil
}

func (t *transport) requests(procedure string) chan call {
	requests, _ := t.procedures.LoadOrStore(procedure, make(chan call))
	return requests.(chan call)
}

func (t *transport) Call(ctx context.Context, procedure string, request driver.Message) (driver.Message, bool, error) {
	if _, declared := t.procedures.Load(procedure); !declared {
		return driver.Message{}, false, nil
	}
	c := call{request, make(chan driver.Message, 1)}
	for requests := t.requests(procedure); ctx.Err() == nil; {
		select {
		case requests <- c:
			requests = nil
		case reply := <-c.reply:
			return reply, true, nil
		case <-ctx.Done():
		}
	}
	return driver.Message{}, true, ctx.Err()
}

func (t *transport) Answer(ctx context.Context, procedure string, limit int, answer func(driver.Message) driver.Message) error {
	requests := t.requests(procedure)
	var workers sync.WaitGroup
	for range limit {
		workers.Go(func() {
			for {
				select {
				case c := <-requests:
					c.reply <- answer(c.request)
				case <-ctx.Done():
					return
				}
			}
		})
	}
	workers.Wait()
	return nil
}
