package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace/millrace/framework"
)

type (
	basket struct {
		SKU      string `json:"sku"`
		Quantity int    `json:"quantity"`
	}
	price struct {
		Cents int `json:"cents"`
	}
)

// quote is the contract that both sides import.
var quote = framework.NewProcedure[basket, price]("quote")

func request(ctx context.Context, d *demo) error {
	cents := map[string]int{"tea": 450}
	publisher, err := d.start(ctx, "pricing", framework.AnswerFunc(quote, func(_ context.Context, b basket) (price, error) {
		each, listed := cents[b.SKU]
		if !listed {
			return price{}, fmt.Errorf("article %s: %w", b.SKU, framework.ErrNotFound)
		}
		return price{each * b.Quantity}, nil
	}))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second) // the handler gets this deadline too
	defer cancel()
	for _, b := range []basket{{"tea", 3}, {"cocoa", 1}} {
		switch reply, err := quote.Call(ctx, publisher, b); {
		case errors.Is(err, framework.ErrNotFound):
			d.out.Print(err)
		case err != nil:
			return err
		default:
			d.out.Printf("%d of %s cost %d cents", b.Quantity, b.SKU, reply.Cents)
		}
	}
	return nil
}
