package main

import (
	"context"
	"errors"
	"net/mail"

	"github.com/millrace/millrace/examples/shop/internal/demo"
	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/internal/testenv"
)

// post is the [demo.Post] of a shop that sends to Mailpit.
type post struct {
	server *testenv.MailServer
	email  *framework.Operator
}

func (p post) Received(ctx context.Context) (headers []mail.Header, err error) {
	mails, err := p.server.Messages(ctx)
	for _, m := range mails {
		headers = append(headers, m.Headers)
	}
	return headers, err
}

func (p post) RefuseOne(ctx context.Context, act func() error) error {
	if err := p.server.SetRefusing(ctx, true); err != nil {
		return err
	}
	err := act()
	if err == nil {
		err = demo.Poll(ctx, "the refusal of a mail", func() (bool, error) {
			status, err := p.email.Status(ctx, "orders.email")
			return status.Poisoned > 0, err
		})
	}
	return errors.Join(err, p.server.SetRefusing(ctx, false))
}
