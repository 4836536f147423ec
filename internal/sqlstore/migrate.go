package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/pressly/goose/v3"

	"github.com/millrace/millrace/framework/driver"
)

// ownVersions is the table that says which of the store's own migrations have run.
const ownVersions = "millrace_schema"

// Migrate implements [driver.Database]. Each module has its own version table.
func (s *Store) Migrate(ctx context.Context, modules ...driver.Migrations) error {
	return s.Exclusive(ctx, "migrate", func(ctx context.Context) error {
		if err := s.migrateOwn(ctx); err != nil {
			return s.config.Writer.Classify(fmt.Errorf("migrate Millrace's tables: %w", err))
		}
		for _, module := range modules {
			provider, err := s.provider("millrace_schema_"+module.Module, s.ownDialect(module.Files))
			if err == nil {
				_, err = provider.Up(ctx)
			} else if errors.Is(err, goose.ErrNoMigrations) {
				err = fmt.Errorf("%w for this store; put them in a subfolder named %s", err, s.config.Name)
			}
			if err != nil {
				return s.config.Writer.Classify(fmt.Errorf("migrate module %s: %w", module.Module, err))
			}
		}
		return nil
	})
}

func (s *Store) migrateOwn(ctx context.Context) error {
	if s.config.Home != nil {
		if _, err := s.config.Home(ctx, true); err != nil {
			return err
		}
	}
	provider, err := s.provider(ownVersions, s.config.Schema)
	if err != nil {
		return err
	}
	stored, known, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if stored > known {
		return fmt.Errorf("the database has format %d and this build knows up to %d; run a newer build", stored, known)
	}
	_, err = provider.Up(ctx)
	return err
}

// ownDialect returns the folder of files that is named for the store, if there is one.
func (s *Store) ownDialect(files fs.FS) fs.FS {
	if found, _ := fs.Glob(files, s.config.Name+"/*.sql"); len(found) > 0 {
		if folder, err := fs.Sub(files, s.config.Name); err == nil {
			return folder
		}
	}
	return files
}

func (s *Store) provider(table string, files fs.FS) (*goose.Provider, error) {
	return goose.NewProvider(s.config.Dialect, s.config.Pool, files,
		goose.WithTableName(table), goose.WithDisableGlobalRegistry(true))
}
