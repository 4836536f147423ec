package sqlstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace/millrace/framework/driver"
)

// CheckFormat returns nil if the database has the store's tables as this build makes them,
// so that [Store.Migrate] would change nothing.
func (s *Store) CheckFormat(ctx context.Context) error {
	if err := s.Ping(ctx); err != nil {
		return err
	}
	provider, err := s.provider(ownVersions, s.config.Schema)
	if err != nil {
		return err
	}
	// The provider would create a missing table.
	var stored int64
	switch err := s.one(ctx, `SELECT max(version_id) FROM `+ownVersions, nil, &stored); {
	case errors.Is(err, driver.ErrUnavailable):
		return err
	case err != nil:
		return fmt.Errorf("no Millrace app has used this database: %w", err)
	}
	sources := provider.ListSources()
	if known := sources[len(sources)-1].Version; stored != known {
		return fmt.Errorf("the database has format %d and this build has %d; use a build of the app's own Millrace version", stored, known)
	}
	return nil
}
