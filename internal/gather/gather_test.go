package gather_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/millrace/millrace/internal/gather"
)

func TestCallsThatWaitShareTheNextRunUnlessTheyGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sizes []int
		release := make(chan struct{})
		g := &gather.Gatherer[int]{Runs: 1, Run: func(items []*int) error {
			<-release
			sizes = append(sizes, len(items))
			for _, item := range items {
				*item *= 2
			}
			return nil
		}}
		var calls sync.WaitGroup
		for n := range 5 {
			calls.Go(func() {
				doubled, err := g.Do(t.Context(), n)
				assert.Equal(t, 2*n, doubled)
				assert.NoError(t, err)
			})
			synctest.Wait()
		}
		impatient, giveUp := context.WithCancel(t.Context())
		calls.Go(func() {
			_, err := g.Do(impatient, 9)
			assert.ErrorIs(t, err, context.Canceled)
		})
		synctest.Wait()
		giveUp()
		synctest.Wait()
		close(release)
		calls.Wait()
		g.Wait()
		assert.Equal(t, []int{1, 4}, sizes)
	})
}
