// Package sorting sorts with one copy of the algorithm. slices.SortFunc is compiled
// anew for each type, which adds 20 kB a type to a binary that is on every node.
package sorting

import (
	"iter"
	"slices"
	"sort"
)

// Sort is slices.SortStableFunc.
func Sort[E any](list []E, compare func(a, b E) int) {
	sort.SliceStable(list, func(i, j int) bool { return compare(list[i], list[j]) < 0 })
}

// Sorted is slices.SortedStableFunc.
func Sorted[E any](all iter.Seq[E], compare func(a, b E) int) []E {
	list := slices.Collect(all)
	Sort(list, compare)
	return list
}
