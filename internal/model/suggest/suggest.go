// Package suggest finds what a misspelt word was meant to be.
package suggest

import (
	"fmt"
	"math"
	"strings"
)

// Hint returns advice for a word that is not among choices.
func Hint(word string, choices []string) string {
	const maxListed = 40
	best := Nearest(word, choices)
	switch {
	case best != "" && distance(strings.ToLower(word), strings.ToLower(best)) <= min(3, len(word)/2):
		return fmt.Sprintf("did you mean %q?", best)
	case len(choices) > maxListed:
		return fmt.Sprintf("expected one of %s and %d more", strings.Join(choices[:maxListed], ", "), len(choices)-maxListed)
	}
	return "expected one of " + strings.Join(choices, ", ")
}

// Nearest returns the first of the choices that are fewest edits from word, in any letter case.
func Nearest(word string, choices []string) string {
	const longEnough = 256 // to choose by, however long the word is
	word = strings.ToLower(word[:min(len(word), longEnough)])
	best, least := "", math.MaxInt
	for _, choice := range choices {
		if d := distance(word, strings.ToLower(choice[:min(len(choice), longEnough)])); d < least {
			best, least = choice, d
		}
	}
	return best
}

// distance counts the insertions, deletions and substitutions from a to b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
