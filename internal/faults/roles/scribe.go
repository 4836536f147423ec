package roles

import (
	"context"

	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
)

// scribeModule subscribes plain handlers, whose effect is their line in the record.
func scribeModule(s Spec, name string, options ...framework.SubscribeOption) fx.Option {
	options = append(options, shortWaits(),
		framework.On(scribe[opened]), framework.On(scribe[credited]), framework.On(scribe[debited]))
	return fx.Options(
		fx.Provide(func(spec Spec, lifecycle fx.Lifecycle) (*attempts, error) { return newAttempts(spec, name, lifecycle) }),
		framework.Subscribe(s.sent(accounts()), name, options...),
	)
}

func scribe[E event](a *attempts, ctx context.Context, e E) error {
	return a.run(ctx, e.entry(), func() error { return nil })
}
