package prober

import (
	"cmp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

// Past these, more words cost memory and rule out few more lines.
const (
	maxWordLength   = 24
	maxAlternatives = 64
	maxNeeds        = 3
)

// requiredWords returns sets of words, such that any text that matches the
// pattern has a word from every set, in some letter case. It may return none.
func requiredWords(pattern string) [][]string {
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil
	}
	needs := mostTellingFirst(needsOf(tree))
	// A very short word is in most lines, so it is worth a look only if there is no other.
	const short = 3
	for i, words := range needs {
		if i == maxNeeds || i > 0 && shortest(words) < short {
			return needs[:i]
		}
	}
	return needs
}

func needsOf(re *syntax.Regexp) [][]string {
	switch re.Op {
	case syntax.OpLiteral:
		return needsOfLiteral(string(re.Rune), re.Flags&syntax.FoldCase != 0)
	case syntax.OpCapture, syntax.OpPlus:
		return needsOf(re.Sub[0])
	case syntax.OpRepeat:
		if re.Min > 0 {
			return needsOf(re.Sub[0])
		}
	case syntax.OpConcat:
		var needs [][]string
		for _, part := range re.Sub {
			needs = append(needs, needsOf(part)...)
		}
		return needs
	case syntax.OpAlternate:
		var words []string
		for _, branch := range re.Sub {
			needs := mostTellingFirst(needsOf(branch))
			if len(needs) == 0 || len(words) > maxAlternatives {
				return nil
			}
			words = append(words, needs[0]...)
		}
		return [][]string{words}
	}
	return nil
}

func needsOfLiteral(literal string, anyCase bool) [][]string {
	// Lines are scanned one at a time, U+FFFD also matches any invalid byte, and
	// the finder folds only ASCII. So none of those can be part of a word.
	pieces := strings.FieldsFunc(literal, func(r rune) bool {
		return r == '\n' || r == utf8.RuneError || anyCase && r >= utf8.RuneSelf
	})
	var needs [][]string
	for _, piece := range pieces {
		words := []string{piece[:min(len(piece), maxWordLength)]}
		if anyCase {
			words = append(words, "\u017f", "\u212a") // the long s and the Kelvin sign fold to s and k
		}
		needs = append(needs, words)
	}
	return needs
}

func mostTellingFirst(needs [][]string) [][]string {
	slices.SortStableFunc(needs, func(a, b []string) int { return cmp.Compare(shortest(b), shortest(a)) })
	return needs
}

func shortest(words []string) int {
	length := maxWordLength
	for _, word := range words {
		if word[0] < utf8.RuneSelf { // any other is rare in a log, however short
			length = min(length, len(word))
		}
	}
	return length
}

// A wordFinder finds many words in one pass over a text, ignoring the case of
// ASCII letters. It is an Aho-Corasick automaton.
type wordFinder struct {
	// class numbers the bytes that are in some word. All others are class 0.
	class [256]uint8
	// table has a row for each state: the next state for each class, and then 0
	// or an index into sets. A state is the offset of its row.
	table []int32
	width int32
	// sets has, for each state at which words end, the sets that those are in.
	sets  [][]int
	found func(set int)
}

// newWordFinder returns a finder that calls found with the index of a set of
// words each time it sees one of them.
func newWordFinder(sets [][]string, found func(set int)) *wordFinder {
	f := &wordFinder{found: found, sets: make([][]int, 1)}
	f.numberBytes(slices.Concat(sets...))
	f.table = make([]int32, f.width+1)
	for set, words := range sets {
		for _, word := range words {
			f.markEnd(f.insert(word), set)
		}
	}
	f.addFallbacks()
	return f
}

func (f *wordFinder) numberBytes(words []string) {
	f.width = 1
	for _, b := range []byte(strings.Join(words, "")) {
		if f.class[b] != 0 {
			continue
		}
		f.class[b] = uint8(f.width)
		if lower := b | 0x20; 'a' <= lower && lower <= 'z' {
			f.class[b^0x20] = uint8(f.width)
		}
		f.width++
	}
}

// insert adds a word to the trie, and returns the state at its end.
func (f *wordFinder) insert(word string) (state int32) {
	for _, b := range []byte(word) {
		cell := state + int32(f.class[b])
		if f.table[cell] == 0 {
			f.table[cell] = int32(len(f.table))
			f.table = append(f.table, make([]int32, f.width+1)...)
		}
		state = f.table[cell]
	}
	return state
}

func (f *wordFinder) markEnd(state int32, sets ...int) {
	if len(sets) == 0 {
		return
	}
	index := &f.table[state+f.width]
	if *index == 0 {
		*index = int32(len(f.sets))
		f.sets = append(f.sets, nil)
	}
	f.sets[*index] = append(f.sets[*index], sets...)
}

// addFallbacks turns the trie into an automaton. Where a state has no next
// state it takes that of its fallback, the longest suffix of its text that is
// also in the trie. Going by depth means that the fallback is complete by then.
func (f *wordFinder) addFallbacks() {
	type step struct{ state, fallback int32 }
	for queue := []step{{}}; len(queue) > 0; queue = queue[1:] {
		state, fallback := queue[0].state, queue[0].fallback
		f.markEnd(state, f.sets[f.table[fallback+f.width]]...)
		for class := range f.width {
			var inherited int32
			if state != 0 {
				inherited = f.table[fallback+class]
			}
			if next := f.table[state+class]; next != 0 {
				queue = append(queue, step{next, inherited})
			} else {
				f.table[state+class] = inherited
			}
		}
	}
}

func (f *wordFinder) scan(text []byte) {
	table, width, state := f.table, f.width, int32(0)
	for _, b := range text {
		state = table[state+int32(f.class[b])]
		if index := table[state+width]; index != 0 {
			for _, set := range f.sets[index] {
				f.found(set)
			}
		}
	}
}
