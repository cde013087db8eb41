package sleep_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/sleep"
)

func TestRetryEndsWithSuccessALastingErrorOrItsContext(t *testing.T) {
	busy, refused := errors.New("busy"), errors.New("refused")
	// Tries are at 0, 1, 3, 5, 7 and 9 s. Each case gives the third and later ones' result.
	for want, wantTries := range map[error]int{nil: 3, refused: 3, busy: 6} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			tries, backoff := 0, wait.Backoff{Duration: time.Second, Factor: 2, Steps: 1}
			err := sleep.Retry(ctx, backoff, func(err error) bool { return errors.Is(err, busy) }, func() error {
				if tries++; tries < 3 {
					return busy
				}
				return want
			})
			if !errors.Is(err, want) || tries != wantTries {
				t.Errorf("got %v after %d tries, want %v after %d", err, tries, want, wantTries)
			}
		})
	}
}
