package expr

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A version is a whole number, or dotted numbers and a suffix, as in 6.8.0-45-generic.
type version struct{ numbers, suffix []piece }

// A piece is a number or a word. A word is below every number, as rc1 is below a release.
type piece struct {
	number int64
	word   string
}

var suffixPiece = regexp.MustCompile(`[0-9]+|[A-Za-z]+`)

// parseVersion reads "-3", "v7", "6.10" or "6.1.0-18-amd64". It refuses "24GB",
// whose unit it would ignore.
func parseVersion(text string) (v version, ok bool) {
	text = strings.TrimPrefix(text, "v")
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return version{numbers: []piece{{number: n}}}, true
	}
	suffix := strings.TrimLeft(text, "0123456789.")
	for digits := range strings.SplitSeq(strings.TrimSuffix(strings.TrimSuffix(text, suffix), "."), ".") {
		n, err := strconv.ParseInt(digits, 10, 64)
		if err != nil {
			return v, false
		}
		v.numbers = append(v.numbers, piece{number: n})
	}
	for _, text := range suffixPiece.FindAllString(suffix, -1) {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			v.suffix = append(v.suffix, piece{number: n})
		} else {
			v.suffix = append(v.suffix, piece{number: -1, word: text})
		}
	}
	return v, len(v.numbers) > 1
}

// compare orders v and a bound. A missing number is 0, and v's suffix counts
// only as far as the bound's goes: 6.8.0-45-generic equals 6.8.0 and 6.8.0-45.
func (v version) compare(bound version) int {
	return cmp.Or(
		comparePieces(v.numbers, bound.numbers, max(len(v.numbers), len(bound.numbers))),
		comparePieces(v.suffix, bound.suffix, len(bound.suffix)),
	)
}

func comparePieces(a, b []piece, count int) int {
	padded := func(pieces []piece) []piece { return slices.Concat(pieces, make([]piece, count))[:count] }
	return slices.CompareFunc(padded(a), padded(b), func(x, y piece) int {
		return cmp.Or(cmp.Compare(x.number, y.number), cmp.Compare(x.word, y.word))
	})
}
