package facts

import "strings"

const (
	digits    = "0123456789"
	hexDigits = digits + "abcdef"
	upperCase = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	wordChars = digits + upperCase + "abcdefghijklmnopqrstuvwxyz_"
	anyChar   = ""
)

// A shape is a set of names: those of a declaration, or those that a glob matches.
type shape []step

// A step is one of chars, or if it repeats, any number of them.
type step struct {
	chars   string
	repeats bool
}

// IsGlob reports whether a name may stand for several facts.
func IsGlob(name string) bool { return strings.ContainsAny(name, `*?[\`) }

// patternShape reads a declaration's pattern.
func patternShape(pattern string) shape {
	var s shape
	for pattern != "" {
		if pattern[0] != '<' {
			s, pattern = append(s, step{chars: pattern[:1]}), pattern[1:]
			continue
		}
		var placeholder string
		placeholder, pattern, _ = strings.Cut(pattern[1:], ">")
		s = append(s, placeholderShape(placeholder)...)
	}
	return s
}

func placeholderShape(name string) shape {
	hex := step{chars: hexDigits}
	switch name {
	case "class", "vendor", "device", "product":
		return shape{hex, hex, hex, hex}
	case "usbclass":
		return shape{hex, hex}
	case "FLAG": // the v is for VFPv3
		return shape{{chars: upperCase + digits}, {upperCase + digits + "_v", true}}
	case "OPTION", "FIELD":
		return shape{{chars: upperCase + digits}, {wordChars, true}}
	case "module":
		return shape{{chars: wordChars}, {wordChars, true}}
	case "size":
		return shape{{chars: digits}, {digits, true}, {chars: "KMG"}, {chars: "i"}}
	}
	return shape{{chars: anyChar}, {anyChar, true}}
}

// globShape reads a name, or a glob as path.Match does. It takes a range in
// brackets for any character, and so errs towards a match.
func globShape(glob string) shape {
	s := make(shape, 0, len(glob))
	for i := 0; i < len(glob); i++ {
		switch glob[i] {
		case '*':
			s = append(s, step{anyChar, true})
		case '[':
			i += max(strings.IndexByte(glob[i:], ']'), 0)
			s = append(s, step{chars: anyChar})
		case '?':
			s = append(s, step{chars: anyChar})
		case '\\':
		default:
			s = append(s, step{chars: glob[i : i+1]})
		}
	}
	return s
}

// overlaps reports whether some name has both shapes.
func (a shape) overlaps(b shape) bool {
	// Most pairs part within the first few letters.
	for len(a) > 0 && len(b) > 0 && !a[0].repeats && !b[0].repeats {
		if !a[0].meets(b[0]) {
			return false
		}
		a, b = a[1:], b[1:]
	}
	// row[j] says whether the same text can get past a[:i] and b[:j].
	above, row := make([]bool, len(b)+1), make([]bool, len(b)+1)
	for i := 0; i <= len(a); i++ {
		for j := 0; j <= len(b); j++ {
			row[j] = i == 0 && j == 0 ||
				i > 0 && j > 0 && above[j-1] && a[i-1].meets(b[j-1]) ||
				i > 0 && above[j] && a[i-1].passes(b[j:]) ||
				j > 0 && row[j-1] && b[j-1].passes(a[i:])
		}
		above, row = row, above
	}
	return above[len(b)]
}

func (s step) meets(other step) bool {
	return s.chars == anyChar || other.chars == anyChar || strings.ContainsAny(s.chars, other.chars)
}

// passes reports whether s can be left behind while other stays where it is:
// s may be empty, or other begins with a repeat that takes its character.
func (s step) passes(other shape) bool {
	return s.repeats || len(other) > 0 && other[0].repeats && s.meets(other[0])
}
