package nfd

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A function is one of text/template's or of Sprig's.
type function struct {
	// arguments is how many it takes or, if variadic, the fewest.
	arguments int
	variadic  bool
	run       func(*call) value
}

func (f function) accepts(name string, count int) error {
	if count < f.arguments || count > f.arguments && !f.variadic {
		return fmt.Errorf("%s takes %d arguments, and has %d", name, f.arguments, count)
	}
	return nil
}

var functions = sync.OnceValue(func() map[string]function {
	fixed := func(count int, run func(*call) value) function { return function{count, false, run} }
	atLeast := func(count int, run func(*call) value) function { return function{count, true, run} }
	last := func(c *call) value { return c.args[len(c.args)-1] }
	return map[string]function{
		"and":     atLeast(1, last),
		"or":      atLeast(1, last),
		"not":     fixed(1, func(c *call) value { return !isSet(c.args[0]) }),
		"eq":      atLeast(2, func(c *call) value { return c.equal() }),
		"ne":      fixed(2, func(c *call) value { return !c.equal() }),
		"lt":      fixed(2, func(c *call) value { return c.compare(1) < 0 }),
		"le":      fixed(2, func(c *call) value { return c.compare(1) <= 0 }),
		"gt":      fixed(2, func(c *call) value { return c.compare(1) > 0 }),
		"ge":      fixed(2, func(c *call) value { return c.compare(1) >= 0 }),
		"len":     fixed(1, (*call).length),
		"index":   atLeast(1, (*call).index),
		"print":   atLeast(0, func(c *call) value { return fmt.Sprint(c.scalars(0)...) }),
		"println": atLeast(0, func(c *call) value { return fmt.Sprintln(c.scalars(0)...) }),
		"printf":  atLeast(1, (*call).printf),

		"lower":           fixed(1, func(c *call) value { return strings.ToLower(c.text(0)) }),
		"upper":           fixed(1, func(c *call) value { return strings.ToUpper(c.text(0)) }),
		"trim":            fixed(1, func(c *call) value { return strings.TrimSpace(c.text(0)) }),
		"trimAll":         fixed(2, func(c *call) value { return strings.Trim(c.text(1), c.text(0)) }),
		"trimPrefix":      fixed(2, func(c *call) value { return strings.TrimPrefix(c.text(1), c.text(0)) }),
		"trimSuffix":      fixed(2, func(c *call) value { return strings.TrimSuffix(c.text(1), c.text(0)) }),
		"contains":        fixed(2, func(c *call) value { return strings.Contains(c.text(1), c.text(0)) }),
		"hasPrefix":       fixed(2, func(c *call) value { return strings.HasPrefix(c.text(1), c.text(0)) }),
		"hasSuffix":       fixed(2, func(c *call) value { return strings.HasSuffix(c.text(1), c.text(0)) }),
		"replace":         fixed(3, (*call).replace),
		"trunc":           fixed(2, (*call).trunc),
		"toString":        fixed(1, func(c *call) value { return fmt.Sprint(c.scalars(0)...) }),
		"regexMatch":      fixed(2, func(c *call) value { return c.pattern().MatchString(c.searched()) }),
		"regexFind":       fixed(2, func(c *call) value { return c.pattern().FindString(c.searched()) }),
		"regexReplaceAll": fixed(3, (*call).regexReplaceAll),

		"default": fixed(2, func(c *call) value { return choose(isSet(c.args[1]), c.args[1], c.args[0]) }),
		"empty":   fixed(1, func(c *call) value { return !isSet(c.args[0]) }),
		"ternary": fixed(3, func(c *call) value { return choose(argument[bool](c, 2, "true or false"), c.args[0], c.args[1]) }),

		"atoi": fixed(1, func(c *call) value { n, _ := strconv.Atoi(c.text(0)); return n }),
		"int":  fixed(1, func(c *call) value { return c.number(0) }),
		"add1": fixed(1, func(c *call) value { return c.number(0) + 1 }),
		"add":  atLeast(1, func(c *call) value { return c.fold(func(a, b int) int { return a + b }) }),
		"sub":  fixed(2, func(c *call) value { return c.number(0) - c.number(1) }),
		"mul":  atLeast(1, func(c *call) value { return c.fold(func(a, b int) int { return a * b }) }),
		"div":  fixed(2, func(c *call) value { return c.number(0) / c.divisor() }),
		"mod":  fixed(2, func(c *call) value { return c.number(0) % c.divisor() }),
		"max":  atLeast(1, func(c *call) value { return c.fold(func(a, b int) int { return max(a, b) }) }),
		"min":  atLeast(1, func(c *call) value { return c.fold(func(a, b int) int { return min(a, b) }) }),

		"list":      atLeast(0, func(c *call) value { c.scalars(0); return list(c.args) }),
		"first":     fixed(1, func(c *call) value { return c.item(c.args[0], 0) }),
		"last":      fixed(1, func(c *call) value { n, _ := lengthOf(c.args[0]); return c.item(c.args[0], n-1) }),
		"has":       fixed(2, (*call).has),
		"join":      fixed(2, (*call).join),
		"splitList": fixed(2, (*call).splitList),
	}
})

// A call is one use of a function. Its first error is its result.
type call struct {
	*execution
	args []value
	err  error
}

func (c *call) fail(err error) { c.err = cmp.Or(c.err, err) }

// charge pays for work before it is done, and reports whether to go on.
func (c *call) charge(bytes int) bool {
	c.fail(c.spend(bytes / bytesPerStep))
	return c.err == nil
}

func argument[T any](c *call, i int, want string) T {
	v, ok := c.args[i].(T)
	if !ok {
		c.fail(fmt.Errorf("expected %s, found %s", want, describe(c.args[i])))
	}
	return v
}

func (c *call) text(i int) string { return argument[string](c, i, "text") }

// number converts as Sprig does, for which text that is not a number is 0.
func (c *call) number(i int) int {
	switch v := c.args[i].(type) {
	case int:
		return v
	case string:
		if n, err := strconv.ParseInt(v, 0, 0); err == nil {
			return int(n)
		}
	case bool:
		return choose(v, 1, 0)
	}
	return 0
}

func (c *call) divisor() int {
	if c.number(1) == 0 {
		c.fail(errors.New("division by zero"))
		return 1
	}
	return c.number(1)
}

func (c *call) fold(combine func(a, b int) int) int {
	result := c.number(0)
	for i := 1; i < len(c.args); i++ {
		result = combine(result, c.number(i))
	}
	return result
}

// scalars returns the arguments from the i-th, if each can be printed.
func (c *call) scalars(from int) []any {
	var all []any
	for _, arg := range c.args[from:] {
		if _, err := printed(arg); err != nil {
			c.fail(err)
			return nil
		}
		all = append(all, arg)
	}
	return all
}

func choose[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func (c *call) equal() bool {
	for i := 1; i < len(c.args); i++ {
		if first, isBool := c.args[0].(bool); isBool {
			if first == argument[bool](c, i, "true or false") {
				return true
			}
		} else if c.compare(i) == 0 {
			return true
		}
	}
	return false
}

func (c *call) compare(i int) int {
	if first, isNumber := c.args[0].(int); isNumber {
		return cmp.Compare(first, argument[int](c, i, "a number"))
	}
	return cmp.Compare(c.text(0), c.text(i))
}

func (c *call) length() value {
	length, has := lengthOf(c.args[0])
	if !has {
		c.fail(fmt.Errorf("%s has no length", describe(c.args[0])))
	}
	return length
}

func (c *call) index() value {
	v := c.args[0]
	for i := 1; i < len(c.args) && c.err == nil; i++ {
		if name, isName := c.args[i].(string); !isName {
			v = c.item(v, argument[int](c, i, "a number or a name"))
		} else if entry, _ := entryOf(v, name); entry != nil {
			v = entry
		} else {
			c.fail(fmt.Errorf("%s has no names in it", describe(v)))
		}
	}
	return v
}

func (c *call) item(of value, i int) value {
	if length, _ := lengthOf(of); 0 <= i && i < length {
		switch of := of.(type) {
		case []element:
			return of[i]
		case list:
			return of[i]
		}
	}
	c.fail(fmt.Errorf("there is no item %d in %s", i, describe(of)))
	return nil
}

func (c *call) printf() value {
	format, args := c.text(0), c.scalars(1)
	// A width comes from the format's digits or, with "*", from an argument.
	widest := 0
	for digits := range strings.FieldsFuncSeq(format, func(r rune) bool { return r < '0' || r > '9' }) {
		width, _ := strconv.Atoi(digits) // one that overflows gives the largest
		widest = max(widest, min(width, 1e6))
	}
	if strings.Contains(format, "*") {
		widest = 1e6
	}
	verbs := 0
	if len(args) > 0 {
		verbs = strings.Count(format, "%")
	}
	if !strings.Contains(format, "[") { // with that, an argument can be used again
		verbs = min(verbs, len(args))
	}
	if !c.charge(verbs * (widest + sizeOf(list(c.args[1:])))) {
		return nil
	}
	return fmt.Sprintf(format, args...)
}

func (c *call) replace() value {
	old, replacement, text := c.text(0), c.text(1), c.text(2)
	if !c.charge(strings.Count(text, old) * len(replacement)) {
		return nil
	}
	return strings.ReplaceAll(text, old, replacement)
}

// trunc keeps the first n bytes or, if n is negative, the last.
func (c *call) trunc() value {
	n, text := argument[int](c, 0, "a number"), c.text(1)
	if n < 0 {
		return text[max(len(text)+n, 0):]
	}
	return text[:min(n, len(text))]
}

func (c *call) has() value {
	items := argument[list](c, 1, "a list of text or numbers")
	_, err := printed(c.args[0])
	return err == nil && slices.Contains(items, c.args[0])
}

func (c *call) join() value {
	separator, items := c.text(0), argument[list](c, 1, "a list of text or numbers")
	if !c.charge(len(items) * len(separator)) {
		return nil
	}
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i], _ = printed(item) // a list holds nothing else
	}
	return strings.Join(texts, separator)
}

func (c *call) splitList() value {
	var parts list
	if separator, text := c.text(0), c.text(1); c.charge(strings.Count(text, separator) * bytesPerStep) {
		for part := range strings.SplitSeq(text, separator) {
			parts = append(parts, part)
		}
	}
	return parts
}

// A pattern is a regular expression, and the size of its program.
type pattern struct {
	*regexp.Regexp
	size int
}

// ProgramSize returns how many instructions a regular expression compiles to, or 0 if it is not valid.
func ProgramSize(text string) int {
	if tree, err := syntax.Parse(text, syntax.Perl); err == nil {
		if program, err := syntax.Compile(tree.Simplify()); err == nil {
			return len(program.Inst)
		}
	}
	return 0
}

func (c *call) pattern() pattern { return c.patterns[c.text(0)] }

// searched returns the text to search, or nothing if that would cost too much.
func (c *call) searched() string {
	text := c.text(1)
	// Finding every match can mean a search from each place in the text.
	searches := 1 + len(text)/64
	return choose(c.charge(c.pattern().size*len(text)*searches/4), text, "")
}

func (c *call) regexReplaceAll() value {
	text, replacement := c.searched(), c.text(2)
	if !c.charge((len(text) + 1) * len(replacement)) {
		return nil
	}
	return c.pattern().ReplaceAllString(text, replacement)
}
