package sorting_test

import (
	"cmp"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster/muster/internal/model/sorting"
)

func TestItSortsAsTheStandardLibraryDoes(t *testing.T) {
	byTens := func(a, b int) int { return cmp.Compare(a/10, b/10) }
	rapid.Check(t, func(t *rapid.T) {
		all := slices.Values(rapid.SliceOf(rapid.IntRange(0, 99)).Draw(t, "list"))
		if got, want := sorting.Sorted(all, byTens), slices.SortedStableFunc(all, byTens); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
