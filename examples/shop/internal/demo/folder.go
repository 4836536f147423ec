package demo

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"net/mail"
	"os"
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill/message"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
)

// Folder is the [Post] of a shop in this process that writes .eml files into Dir.
type Folder struct {
	Dir      string
	refusing atomic.Bool
}

// Module stands in for a mail server's refusal, since a folder takes every mail.
func (f *Folder) Module() fx.Option {
	return framework.Use(func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			if d, _ := framework.DeliveryFrom(msg.Context()); d.Subscription == "email" && d.Key == unlucky && f.refusing.Swap(false) {
				return nil, framework.Permanent(errors.New("550 mailbox unavailable (the demo stages this once, so a redrive works)"))
			}
			return next(msg)
		}
	})
}

// RefuseOne implements [Post].
func (f *Folder) RefuseOne(ctx context.Context, act func() error) error {
	f.refusing.Store(true)
	if err := act(); err != nil {
		return err
	}
	return Poll(ctx, "the refusal of a mail", func() (bool, error) { return !f.refusing.Load(), nil })
}

// Received implements [Post].
func (f *Folder) Received(context.Context) (headers []mail.Header, err error) {
	dir := os.DirFS(f.Dir)
	names, err := fs.Glob(dir, "*.eml")
	for _, name := range names {
		text, err := fs.ReadFile(dir, name)
		if err != nil {
			return nil, err
		}
		sent, err := mail.ReadMessage(bytes.NewReader(text))
		if err != nil {
			return nil, err
		}
		headers = append(headers, sent.Header)
	}
	return headers, err
}
