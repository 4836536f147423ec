package roles

import (
	"context"
	"embed"

	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
)

//go:embed migrations
var migrations embed.FS

// ledger has the transactional handlers.
type ledger struct {
	publisher         *framework.Publisher
	postings          *framework.Topic
	posting, auditing *attempts
}

// ledgerModule gives only Audit a middleware, so that the run covers both of the
// engine's paths for a transactional handler.
func ledgerModule(s Spec, partitions framework.SubscribeOption) fx.Option {
	return fx.Options(
		framework.Migrations("ledger", migrations, "migrations"),
		fx.Provide(newLedger),
		framework.Subscribe(s.sent(accounts()), Ledger, shortWaits(), partitions,
			framework.OnTx(post[opened]), framework.OnTx(post[credited]), framework.OnTx(post[debited])),
		framework.Subscribe(s.sent(postings()), Audit, shortWaits(), partitions,
			framework.OnTx((*ledger).audit), framework.Middleware(trap(s.Folder))),
	)
}

func newLedger(spec Spec, publisher *framework.Publisher, lifecycle fx.Lifecycle) (l *ledger, err error) {
	l = &ledger{publisher: publisher, postings: spec.sent(postings())}
	if l.posting, err = newAttempts(spec, Ledger, lifecycle); err != nil {
		return nil, err
	}
	l.auditing, err = newAttempts(spec, Audit, lifecycle)
	return l, err
}

func post[E event](l *ledger, ctx context.Context, tx framework.Tx, e E) error {
	return l.posting.run(ctx, e.entry(), func() error {
		if err := addEffect(ctx, tx, Ledger, e.entry()); err != nil {
			return err
		}
		return l.publisher.Publish(ctx, l.postings, posted{e.entry()})
	})
}

func (l *ledger) audit(ctx context.Context, tx framework.Tx, e posted) error {
	return l.auditing.run(ctx, e.Entry, func() error { return addEffect(ctx, tx, Audit, e.Entry) })
}

func addEffect(ctx context.Context, tx framework.Tx, subscription string, e Entry) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO effects (subscription, stream, turn, version, token) VALUES
		($1, $2, (SELECT coalesce(max(turn), 0) + 1 FROM effects WHERE subscription = $1 AND stream = $2), $3, $4)`,
		subscription, e.Key, e.Version, int64(e.Token))
	return err
}
