package prober

import (
	"bytes"
	"cmp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/muster/muster/internal/model/sorting"
)

const (
	// Shorter words are in most lines.
	minWordLength = 3
	// Past these, more words cost time and rule out few more lines.
	maxAlternatives = 64
	maxWordSets     = 3
)

// requiredWords returns sets of words, the rarest first, such that any text that
// matches re has a word from every set, in some letter case. It may return none.
func requiredWords(re *syntax.Regexp) [][]string {
	var sets [][]string
	switch re.Op {
	case syntax.OpLiteral:
		for _, word := range wordsOf(string(re.Rune), re.Flags&syntax.FoldCase != 0) {
			sets = append(sets, []string{word})
		}
	case syntax.OpCapture, syntax.OpPlus, syntax.OpRepeat, syntax.OpConcat:
		if re.Op == syntax.OpRepeat && re.Min == 0 {
			return nil
		}
		for _, part := range re.Sub {
			sets = append(sets, requiredWords(part)...)
		}
	case syntax.OpAlternate:
		var words []string
		for _, branch := range re.Sub {
			branchSets := requiredWords(branch)
			if len(branchSets) == 0 || len(words) > maxAlternatives {
				return nil
			}
			words = append(words, branchSets[0]...)
		}
		return [][]string{words}
	}
	byLength := func(a, b string) int { return cmp.Compare(len(a), len(b)) }
	sorting.Sort(sets, func(a, b []string) int { return byLength(slices.MinFunc(b, byLength), slices.MinFunc(a, byLength)) })
	return sets[:min(len(sets), maxWordSets)]
}

// wordsOf returns the parts of a literal that a [wordFinder] is sure to find.
// It scans one line at a time and folds only ASCII. U+FFFD also matches any
// invalid byte, and K and S also fold to the Kelvin sign and the long s.
func wordsOf(literal string, anyCase bool) []string {
	words := strings.FieldsFunc(literal, func(r rune) bool {
		return r == '\n' || r == utf8.RuneError || anyCase && (r >= utf8.RuneSelf || strings.ContainsRune("KkSs", r))
	})
	return slices.DeleteFunc(words, func(word string) bool { return len(word) < minWordLength })
}

// A wordFinder finds many words in one pass over a text, in any letter case. It
// looks up each three bytes of the text among the words' first three.
type wordFinder struct {
	// buckets has, for each hash of three bytes, 0 or a position in words, from 1.
	buckets [1 << 12]int32
	words   []word
}

type word struct {
	text  []byte
	found func()
	// next is the next word in its bucket, as in buckets.
	next int32
}

// Three bytes, with the bit set that makes a letter lower case, are hashed by Fibonacci's method.
const (
	threeBytes, lowerCase  = 0xffffff, 0x202020
	multiplier, unusedBits = 0x9e3779b1, 20
)

func (f *wordFinder) add(text string, found func()) {
	window := uint32(text[0])<<16 | uint32(text[1])<<8 | uint32(text[2])
	bucket := (window | lowerCase) * multiplier >> unusedBits
	f.words = append(f.words, word{[]byte(text), found, f.buckets[bucket]})
	f.buckets[bucket] = int32(len(f.words))
}

func (f *wordFinder) scan(text []byte) {
	var window uint32
	for i, b := range text {
		window = (window<<8 | uint32(b)) & threeBytes
		bucket := (window | lowerCase) * multiplier >> unusedBits
		for n := f.buckets[bucket]; n != 0; n = f.words[n-1].next {
			w, rest := &f.words[n-1], text[max(i+1-minWordLength, 0):]
			if len(rest) >= len(w.text) && bytes.EqualFold(rest[:len(w.text)], w.text) {
				w.found()
			}
		}
	}
}
