package nfd

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template/parse"

	"github.com/muster/muster/internal/model/suggest"
)

// A Template is a labelsTemplate or a varsTemplate. Go's own parser reads it,
// but not Go's own engine: that cannot be bounded, and it would make the linker
// keep every exported method in the binary.
type Template struct {
	root     *parse.ListNode
	text     string
	patterns map[string]pattern
	// starts has how each line of its output may start, up to and with the "=".
	starts []string
}

// ParseTemplate returns a template even with a problem, so that mayGive can be
// asked of it. The problem's line counts from the template's first.
func ParseTemplate(text string) (*Template, *Problem) {
	t := &Template{text: text, patterns: map[string]pattern{}, starts: []string{""}}
	tree, trees := parse.New(""), map[string]*parse.Tree{}
	tree.Mode = parse.SkipFuncCheck
	if _, err := tree.Parse(text, "", "", trees); err != nil {
		number, reason, _ := strings.Cut(strings.TrimPrefix(err.Error(), "template: :"), ": ")
		line, _ := strconv.Atoi(number) // without one, the field's own line will do
		return t, &Problem{line, cmp.Or(reason, err.Error())}
	}
	if len(trees) != 1 || trees[""] != tree {
		return t, &Problem{1, "muster has no define or block"}
	}
	t.root = tree.Root
	if !strings.Contains(text, `\n`) { // with that, an action may start a line too
		t.starts = nil
		t.findStarts(t.root, true)
	}
	return t, t.check(t.root)
}

// check refuses what the template could not do on any machine.
func (t *Template) check(node parse.Node) *Problem {
	var children []parse.Node
	switch n := node.(type) {
	case *parse.ListNode:
		if n != nil {
			children = n.Nodes
		}
	case *parse.ActionNode:
		children = []parse.Node{n.Pipe}
	case *parse.ChainNode:
		children = []parse.Node{n.Node}
	case *parse.IfNode, *parse.WithNode, *parse.RangeNode:
		b := branchOf(n)
		children = []parse.Node{b.Pipe, b.List, b.ElseList}
	case *parse.PipeNode:
		for i, command := range n.Cmds {
			children = append(children, command.Args...)
			if name, isCall := command.Args[0].(*parse.IdentifierNode); isCall {
				if err := t.checkCall(name.Ident, command.Args[1:], min(i, 1)); err != nil {
					return t.problem(command, err)
				}
			}
		}
	case *parse.IdentifierNode:
		if _, err := lookUp(n.Ident); err != nil {
			return t.problem(n, err)
		}
	case *parse.NumberNode:
		if !n.IsInt || n.IsComplex || isFraction(n.Text) {
			return t.problem(n, fmt.Errorf("muster has only whole numbers, and %s is not one", n.Text))
		}
	case *parse.TemplateNode, *parse.NilNode:
		return t.problem(n, fmt.Errorf("muster has no %s", n))
	}
	for _, child := range children {
		if problem := t.check(child); problem != nil {
			return problem
		}
	}
	return nil
}

// isFraction reports whether Go takes a number such as 1.0 or 1e3 for a float.
func isFraction(number string) bool {
	_, err := strconv.ParseInt(number, 0, 64)
	return err != nil && number[0] != '\''
}

func (t *Template) checkCall(name string, args []parse.Node, piped int) error {
	f, err := lookUp(name)
	if err != nil {
		return err
	}
	if err := f.accepts(name, len(args)+piped); err != nil {
		return err
	}
	if !strings.HasPrefix(name, "regex") {
		return nil
	}
	literal, isLiteral := args[0].(*parse.StringNode)
	if !isLiteral {
		return fmt.Errorf("%s needs its pattern in quotes, as its first argument", name)
	}
	compiled, err := regexp.Compile(literal.Text)
	t.patterns[literal.Text] = pattern{compiled, ProgramSize(literal.Text)}
	return err
}

func lookUp(name string) (function, error) {
	f, ok := functions()[name]
	if !ok {
		return f, fmt.Errorf("muster has no function %q; %s", name, suggest.Hint(name, slices.Sorted(maps.Keys(functions()))))
	}
	return f, nil
}

func (t *Template) problem(at parse.Node, err error) *Problem {
	return &Problem{1 + strings.Count(t.text[:at.Position()], "\n"), err.Error()}
}

func branchOf(node parse.Node) *parse.BranchNode {
	switch n := node.(type) {
	case *parse.IfNode:
		return &n.BranchNode
	case *parse.WithNode:
		return &n.BranchNode
	case *parse.RangeNode:
		return &n.BranchNode
	}
	return nil
}

// findStarts walks a list, given whether the output may be at the start of a
// line before it, and returns whether it may be after it.
func (t *Template) findStarts(list *parse.ListNode, atStart bool) bool {
	if list == nil {
		return atStart
	}
	for _, node := range list.Nodes {
		switch n := node.(type) {
		case *parse.TextNode:
			for line := range strings.Lines(string(n.Text)) {
				if text := strings.TrimSpace(line); text != "" && atStart {
					key, _, isWhole := strings.Cut(text, "=")
					if isWhole {
						key += "="
					}
					t.starts, atStart = append(t.starts, key), false
				}
				atStart = atStart || strings.HasSuffix(line, "\n")
			}
		case *parse.ActionNode:
			if atStart && len(n.Pipe.Decl) == 0 {
				t.starts = append(t.starts, "")
			}
		case *parse.IfNode, *parse.WithNode:
			b := branchOf(n)
			afterList, afterElse := t.findStarts(b.List, atStart), t.findStarts(b.ElseList, atStart)
			atStart = afterList || afterElse
		case *parse.RangeNode:
			// Any turn of the loop may follow the end of a line.
			t.findStarts(n.List, true)
			t.findStarts(n.ElseList, atStart)
			atStart = true
		}
	}
	return atStart
}

// mayGive reports whether the template could give a key on some machine. It may
// say yes where the answer is no.
func (t *Template) mayGive(key string) bool {
	line := key + "="
	return slices.ContainsFunc(t.starts, func(start string) bool { return strings.HasPrefix(line, start) })
}

// expand runs the template, if there is one, and adds its lines to values.
func (t *Template) expand(data domains, stepsLeft *int, values map[string]string) error {
	if t == nil {
		return nil
	}
	output, err := t.execute(data, stepsLeft)
	if err != nil {
		return err
	}
	previous := ""
	for line := range strings.Lines(output) {
		line = strings.TrimSpace(line)
		if line == "" || line == previous {
			continue
		}
		key, value, hasValue := strings.Cut(line, "=")
		if !hasValue {
			return fmt.Errorf("the line %.80q is not key=value", line)
		}
		values[strings.Clone(key)], previous = strings.Clone(value), line // or they would keep all the output
		if len(values) > maxEntries {
			return fmt.Errorf("it gives more than the limit of %d keys", maxEntries)
		}
	}
	return nil
}
