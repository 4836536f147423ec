package operate

import (
	"errors"
	"time"
)

// moment is a flag's time: RFC 3339, or a duration before now.
type moment struct{ at *time.Time }

func (moment) Type() string { return "time" }

func (m moment) String() string { return stamp(*m.at) }

func (m moment) Set(text string) (err error) {
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		*m.at = time.Now().Add(-ago)
		return nil
	}
	if *m.at, err = time.Parse(time.RFC3339, text); err != nil {
		return errors.New("give a time with its zone, as 2030-01-31T09:00:00Z, or how long ago, as 90m or 48h")
	}
	return nil
}
