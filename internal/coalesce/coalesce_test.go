package coalesce

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestCallsThatArriveDuringARequestShareTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sizes []int
		g := Group[int]{Request: func(_ context.Context, items []int) (errs []error) {
			sizes = append(sizes, len(items))
			time.Sleep(time.Second)
			for _, item := range items {
				errs = append(errs, fmt.Errorf("%d", item))
			}
			return errs
		}}
		var calls sync.WaitGroup
		for n := range 100 {
			calls.Go(func() {
				if err := g.Do(t.Context(), n); err.Error() != fmt.Sprint(n) {
					t.Errorf("call %d got the result of %v", n, err)
				}
			})
			synctest.Wait()
		}
		calls.Wait()
		if !slices.Equal(sizes, []int{1, 99}) {
			t.Errorf("the requests had %v items", sizes)
		}
	})
}
