package framework_test

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
)

type TopUpDue struct {
	Wallet string `json:"wallet"`
}

func (TopUpDue) EventType() string { return "wallet.top_up_due" }

var nudges = framework.Fanout("nudges", TopUpDue{})

func ExamplePublisher_Schedule() {
	var publisher *framework.Publisher
	received := make(chan TopUpDue, 1)
	defer startTemporary(fx.Populate(&publisher), framework.Subscribe(nudges, "print", sendTo(received)))()
	ctx, id := context.Background(), "w1"

	err := publisher.Schedule(ctx, nudges, "remind/"+id, time.Now().Add(24*time.Hour), TopUpDue{Wallet: id})
	orPanic(err)
	found, err := publisher.Unschedule(ctx, nudges, "remind/"+id)
	orPanic(err)
	fmt.Println("cancelled:", found)

	orPanic(publisher.Schedule(ctx, nudges, "remind/w2", time.Now(), TopUpDue{Wallet: "w2"}))
	fmt.Println("due:", (<-received).Wallet)
	// Output:
	// cancelled: true
	// due: w2
}

func ExampleRepository_UpdateTx() {
	var publisher *framework.Publisher
	var repo *framework.Repository[Wallet]
	defer startTemporary(framework.Aggregate[Wallet](wallets, "wallet"), fx.Populate(&publisher, &repo))()
	ctx, id := context.Background(), "w1"
	orPanic(repo.Create(ctx, id, ToppedUp{Cents: 100}))
	orPanic(publisher.Schedule(ctx, nudges, "remind/"+id, time.Now().Add(24*time.Hour), TopUpDue{Wallet: id}))

	err := repo.UpdateTx(ctx, id, func(ctx context.Context, _ framework.Tx, w *Wallet) ([]framework.Event, error) {
		if _, err := publisher.Unschedule(ctx, nudges, "remind/"+id); err != nil {
			return nil, err
		}
		return w.TopUp(5000) // if this fails, the reminder stays
	})
	fmt.Println(err)

	found, err := publisher.Unschedule(ctx, nudges, "remind/"+id)
	orPanic(err)
	fmt.Println("still scheduled:", found)
	// Output:
	// a wallet holds at most 1000 cents
	// still scheduled: true
}
