package main

import (
	"context"

	"go.uber.org/fx"

	"github.com/millrace/millrace/internal/testenv"
	"github.com/millrace/millrace/plugins/embedded"
	"github.com/millrace/millrace/plugins/postgres"
	"github.com/millrace/millrace/plugins/rabbitmq"
	"github.com/millrace/millrace/plugins/sqlite"
)

// store is a kind of database.
type store string

const (
	onSQLite   store = "sqlite"
	onPostgres store = "postgres"
)

// open returns the module of a new, empty database.
func (s store) open(ctx context.Context, t *trial) (_ fx.Option, err error) {
	if s == onSQLite {
		path, err := t.sqliteFile()
		return sqlite.Module(path), err
	}
	url, err := t.postgresURL(ctx)
	return postgres.Module(url), err
}

// postgresURL returns that of a new, empty database.
func (t *trial) postgresURL(ctx context.Context) (url string, err error) {
	if t.lab.postgres == nil {
		if t.lab.postgres, err = testenv.StartPostgres(ctx); err != nil {
			return "", err
		}
	}
	return t.lab.postgres.NewDatabase(ctx)
}

// stack is a store with a transport.
type stack struct {
	store  store
	broker bool
}

func (s stack) build(ctx context.Context, t *trial) (fx.Option, error) {
	store, err := s.store.open(ctx, t)
	if err != nil || !s.broker {
		return fx.Options(store, embedded.Module()), err
	}
	url, err := t.vhost(ctx)
	return fx.Options(store, rabbitmq.Module(url)), err
}
