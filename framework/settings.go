package framework

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/failure"
)

// setting is an option that applies if valid, and else states what it needs.
func setting(at site, valid bool, needs string, apply func(*subscription)) SubscribeOption {
	return withService(at, false, func(sub *subscription, _ AppName) error {
		if !valid {
			return errors.New(needs)
		}
		apply(sub)
		return nil
	})
}

// Concurrency is the most handlers of the subscription that run at once in a
// process, from 1 to 512. The default is 64.
func Concurrency(n int) SubscribeOption {
	return setting(caller(), n >= 1 && n <= driver.Prefetch, fmt.Sprintf("Concurrency needs 1 to %d", driver.Prefetch),
		func(s *subscription) { s.Concurrency = n })
}

// Timeout is how long one attempt may take before its context ends. The default
// is 30 seconds. A handler that ignores its context is waited for.
func Timeout(d time.Duration) SubscribeOption {
	return setting(caller(), d > 0, "Timeout needs a positive duration", func(s *subscription) { s.Timeout = d })
}

// Retry gives a message a number of attempts, the first included, before it is
// poisoned. The wait between two doubles from first up to most, less up to a
// fifth at random. The default is Retry(30, time.Second, 15*time.Minute), which
// lasts over four hours.
func Retry(attempts int, first, most time.Duration) SubscribeOption {
	return setting(caller(), attempts >= 1 && first > 0 && most >= first,
		"Retry needs at least one attempt, and waits with 0 < first <= most",
		func(s *subscription) { s.Retry = failure.Policy{Attempts: attempts, First: first, Most: most} })
}

// RateLimit starts at most n attempts per period in each process, evenly spaced.
// By default there is no limit.
func RateLimit(n int, per time.Duration) SubscribeOption {
	return setting(caller(), n >= 1 && per > 0, "RateLimit needs a positive number and period", func(s *subscription) {
		perSecond := float64(n) / per.Seconds()
		// Timers are too coarse to space attempts by less than 10 ms.
		s.Limiter = rate.NewLimiter(rate.Limit(perSecond), max(1, int(min(perSecond/100, driver.Prefetch))))
	})
}

// CircuitBreaker takes it for an outage when the given number of different
// messages fail in a row. As after an [Unavailable] error, failures then use up
// no attempts, and one message at a time is let through until one succeeds. The
// wait between those doubles up to probeEvery.
//
// By default only an Unavailable error opens the breaker, and probeEvery is 5
// seconds, since a run of bad messages looks the same as an outage.
func CircuitBreaker(failures int, probeEvery time.Duration) SubscribeOption {
	return setting(caller(), failures >= 2 && probeEvery > 0, "CircuitBreaker needs at least two failures and a positive wait",
		func(s *subscription) { s.BreakAfter, s.ProbeEvery = failures, probeEvery })
}

// Remember is how long the inbox keeps the id of a handled message. A copy that
// comes later than that is handled again. The default is 14 days.
func Remember(d time.Duration) SubscribeOption {
	return setting(caller(), d > 0, "Remember needs a positive duration", func(s *subscription) { s.Remember = d })
}

// Unordered gives up order per key. On a broker, replicas then compete for the
// messages, and the app needs no store. A handler from [On] runs at least once for each.
func Unordered() SubscribeOption {
	return setting(caller(), true, "", func(s *subscription) { s.Subscription.Ordered = false })
}

// FromBeginning makes a new subscription start with the first event that its topic
// ever had. It reads history from the app's store, or over the broker from the service
// that owns the topic, and then goes live with no gap and no repeat. While that service
// is down it waits. It changes nothing for a subscription that exists.
func FromBeginning() SubscribeOption {
	return setting(caller(), true, "", func(s *subscription) { s.fromBeginning = true })
}

// maxPartitions bounds the queues, channels and locks of one subscription.
const maxPartitions = 64

// Partitions splits an ordered subscription by key into n queues, from 1 to 64, which
// its replicas share out. Without it one replica at a time does all the work. The
// replicas need the same store, and [Concurrency] applies to each partition.
//
// To change n, stop all replicas first; order is kept. A replica that starts while
// others run with another n is refused.
func Partitions(n int) SubscribeOption {
	return setting(caller(), n >= 1 && n <= maxPartitions, fmt.Sprintf("Partitions needs 1 to %d", maxPartitions), func(s *subscription) {
		if s.partitions = n; n == 1 {
			s.partitions = 0
		}
	})
}
