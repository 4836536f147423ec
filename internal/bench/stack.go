package main

import (
	"context"

	"go.uber.org/fx"

	"github.com/millrace/millrace/internal/testenv"
	"github.com/millrace/millrace/plugins/connect"
)

// store is a kind of database.
type store string

const (
	onSQLite   store = "sqlite"
	onPostgres store = "postgres"
)

// locate returns the path or the URL of a new, empty database.
func (s store) locate(ctx context.Context, t *trial) (string, error) {
	if s == onSQLite {
		return t.sqliteFile()
	}
	return t.postgresURL(ctx)
}

// open returns the module of a new, empty database.
func (s store) open(ctx context.Context, t *trial) (fx.Option, error) {
	location, err := s.locate(ctx, t)
	return connect.Store(location), err
}

// postgresURL returns that of a new, empty database.
func (t *trial) postgresURL(ctx context.Context) (url string, err error) {
	if t.lab.postgres == nil {
		if t.lab.postgres, err = testenv.StartPostgres(ctx); err != nil {
			return "", err
		}
	}
	if url, err = t.lab.postgres.NewDatabase(ctx); err == nil { // whose vacuuming would load later trials
		t.cleanup(func() error { return t.lab.postgres.DropDatabase(context.Background(), url) })
	}
	return url, err
}

// stack is a store with a transport.
type stack struct {
	store  store
	broker bool
}

// locate returns a new database, and a new virtual host unless the transport is embedded.
func (s stack) locate(ctx context.Context, t *trial) (database, broker string, err error) {
	if database, err = s.store.locate(ctx, t); err == nil && s.broker {
		broker, err = t.vhost(ctx)
	}
	return database, broker, err
}

func (s stack) build(ctx context.Context, t *trial) (fx.Option, error) {
	database, broker, err := s.locate(ctx, t)
	return fx.Options(connect.Store(database), connect.Transport(broker)), err
}
