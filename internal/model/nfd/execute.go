package nfd

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"text/template/parse"
)

const (
	// maxEntries bounds the keys that one template gives, and maxEntriesInAll those of every rule.
	maxEntries      = 1000
	maxEntriesInAll = 5000
	// maxSteps bounds one rule's templates, and maxStepsInAll those of every rule.
	maxSteps      = 200_000
	maxStepsInAll = 20 * maxSteps
	// bytesPerStep makes text cost steps too, which bounds the output to 1.6 MB.
	bytesPerStep = 8
)

// A value is a string, an int, a bool, or one of the types below.
type value any

type (
	// domains is what a template starts from, as in .pci.device.
	domains  map[string]features
	features map[string][]element
	element  = map[string]string
	// A list is made by a function, and holds no other list.
	list []value
)

var (
	errTooLong  = errors.New("it runs for too long, or gives too much text")
	errBreak    = errors.New("break")
	errContinue = errors.New("continue")
)

// An execution is one run of a template.
type execution struct {
	*Template
	stepsLeft *int
	variables []variable
	output    strings.Builder
}

type variable struct {
	name  string
	value value
}

func (t *Template) execute(data domains, stepsLeft *int) (string, error) {
	x := &execution{Template: t, stepsLeft: stepsLeft, variables: []variable{{"$", data}}}
	err := x.list(t.root, data)
	return x.output.String(), err
}

func (x *execution) spend(steps int) error {
	*x.stepsLeft -= steps
	if *x.stepsLeft < 0 {
		return errTooLong
	}
	return nil
}

func (x *execution) list(l *parse.ListNode, dot value) error {
	if l == nil {
		return nil
	}
	for _, node := range l.Nodes {
		if err := x.node(node, dot); err != nil {
			return err
		}
	}
	return nil
}

func (x *execution) node(node parse.Node, dot value) error {
	switch n := node.(type) {
	case *parse.TextNode:
		x.output.Write(n.Text)
		return x.spend(1 + len(n.Text)/bytesPerStep)
	case *parse.ActionNode:
		v, err := x.pipeline(n.Pipe, dot)
		if err != nil || len(n.Pipe.Decl) > 0 {
			return err
		}
		text, err := printed(v)
		if err != nil {
			return fmt.Errorf("%s: %w", n, err)
		}
		x.output.WriteString(text)
		return x.spend(len(text) / bytesPerStep)
	case *parse.BreakNode:
		return errBreak
	case *parse.ContinueNode:
		return errContinue
	}
	outer := len(x.variables)
	err := x.branch(branchOf(node), dot)
	x.variables = x.variables[:outer]
	return err
}

func (x *execution) branch(b *parse.BranchNode, dot value) error {
	v, err := x.pipeline(b.Pipe, dot)
	switch {
	case err != nil:
		return err
	case b.NodeType == parse.NodeRange:
		return x.loop(b, v, dot)
	case !isSet(v):
		return x.list(b.ElseList, dot)
	case b.NodeType == parse.NodeWith:
		return x.list(b.List, v)
	}
	return x.list(b.List, dot)
}

func (x *execution) loop(b *parse.BranchNode, over, dot value) error {
	count, item, err := itemsOf(over)
	if _, isNumber := over.(int); err != nil || isNumber && len(b.Pipe.Decl) > 1 {
		return fmt.Errorf("cannot range over %s", b.Pipe)
	}
	if count <= 0 {
		if err := x.list(b.ElseList, dot); !errors.Is(err, errBreak) {
			return err
		}
		return nil // in Go, a break there ends this loop and not the one around it
	}
	outer := len(x.variables)
	for i := range count {
		if err := x.spend(1); err != nil {
			return err
		}
		key, v := item(i)
		// With one variable it is the item, and with two the key and the item.
		for j, name := range b.Pipe.Decl {
			assigned := v
			if j == 0 && len(b.Pipe.Decl) == 2 {
				assigned = key
			}
			if err := x.assign(name.Ident[0], assigned); err != nil {
				return err
			}
		}
		err := x.list(b.List, v)
		x.variables = x.variables[:outer]
		switch {
		case errors.Is(err, errBreak):
			return nil
		case err != nil && !errors.Is(err, errContinue):
			return err
		}
	}
	return nil
}

// An itemFunc returns the i-th item of something, and its key.
type itemFunc func(i int) (key, item value)

func itemsOf(v value) (count int, item itemFunc, err error) {
	switch v := v.(type) {
	case int:
		return v, func(i int) (value, value) { return nil, i }, nil
	case []element:
		return len(v), inOrder(v), nil
	case list:
		return len(v), inOrder(v), nil
	case element:
		return len(v), byKey(v), nil
	case features:
		return len(v), byKey(v), nil
	case domains:
		return len(v), byKey(v), nil
	}
	return 0, nil, fmt.Errorf("%s has no items", describe(v))
}

func inOrder[T any](items []T) itemFunc {
	return func(i int) (value, value) { return i, items[i] }
}

func byKey[T any](items map[string]T) itemFunc {
	keys := slices.Sorted(maps.Keys(items))
	return func(i int) (value, value) { return keys[i], items[keys[i]] }
}

func (x *execution) find(name string) (*variable, error) {
	for i := len(x.variables) - 1; i >= 0; i-- {
		if x.variables[i].name == name {
			return &x.variables[i], x.spend((len(x.variables) - i) / 16)
		}
	}
	return nil, fmt.Errorf("%s is not set", name)
}

func (x *execution) assign(name string, v value) error {
	found, err := x.find(name)
	if err == nil {
		found.value = v
	}
	return err
}

func (x *execution) pipeline(pipe *parse.PipeNode, dot value) (v value, err error) {
	for _, command := range pipe.Cmds {
		if v, err = x.command(command.Args, dot, v); err != nil {
			return nil, err
		}
	}
	for _, name := range pipe.Decl {
		if !pipe.IsAssign {
			x.variables = append(x.variables, variable{name.Ident[0], v})
		} else if err := x.assign(name.Ident[0], v); err != nil {
			return nil, err
		}
	}
	return v, nil
}

// command evaluates a call or a lone operand. piped is nil at the start of a pipeline.
func (x *execution) command(words []parse.Node, dot, piped value) (value, error) {
	if name, isCall := words[0].(*parse.IdentifierNode); isCall {
		return x.call(name.Ident, words[1:], dot, piped)
	}
	if len(words) > 1 || piped != nil {
		return nil, fmt.Errorf("%s is not a function", words[0])
	}
	return x.operand(words[0], dot)
}

func (x *execution) operand(node parse.Node, dot value) (value, error) {
	if err := x.spend(1); err != nil {
		return nil, err
	}
	switch n := node.(type) {
	case *parse.FieldNode:
		return fieldOf(dot, n.Ident)
	case *parse.VariableNode:
		found, err := x.find(n.Ident[0])
		if err != nil {
			return nil, err
		}
		return fieldOf(found.value, n.Ident[1:])
	case *parse.ChainNode:
		v, err := x.operand(n.Node, dot)
		if err != nil {
			return nil, err
		}
		return fieldOf(v, n.Field)
	case *parse.PipeNode:
		return x.pipeline(n, dot)
	case *parse.IdentifierNode:
		return x.call(n.Ident, nil, dot, nil)
	case *parse.StringNode:
		return n.Text, nil
	case *parse.NumberNode:
		return int(n.Int64), nil
	case *parse.BoolNode:
		return n.True, nil
	}
	return dot, nil // check has refused every other kind but "."
}

func fieldOf(v value, path []string) (value, error) {
	for _, name := range path {
		next, found := entryOf(v, name)
		if !found {
			return nil, fmt.Errorf("there is no .%s in %s", name, describe(v))
		}
		v = next
	}
	return v, nil
}

// entryOf looks in a mapping. For a missing name it returns an empty entry, and
// for anything but a mapping nil.
func entryOf(v value, name string) (entry value, found bool) {
	switch v := v.(type) {
	case element:
		entry, found = v[name]
	case features:
		entry, found = v[name]
	case domains:
		entry, found = v[name]
	}
	return entry, found
}

func (x *execution) call(name string, operands []parse.Node, dot, piped value) (value, error) {
	args := make([]value, 0, len(operands)+1)
	for _, operand := range operands {
		v, err := x.operand(operand, dot)
		if err != nil {
			return nil, err
		}
		// "and" and "or" do not look past the argument that decides.
		if name == "and" && !isSet(v) || name == "or" && isSet(v) {
			return v, nil
		}
		args = append(args, v)
	}
	if piped != nil {
		args = append(args, piped)
	}
	f := functions()[name]
	if err := f.accepts(name, len(args)); err != nil {
		return nil, err
	}
	c := &call{execution: x, args: args}
	for _, arg := range args {
		c.charge(sizeOf(arg))
	}
	var result value
	if c.err == nil {
		result = f.run(c)
		c.charge(bytesPerStep + sizeOf(result))
	}
	if c.err != nil {
		return nil, fmt.Errorf("%s: %w", name, c.err)
	}
	return result, nil
}

// sizeOf returns the bytes in a value that a function may have made.
func sizeOf(v value) (size int) {
	switch v := v.(type) {
	case string:
		return len(v)
	case list:
		for _, item := range v {
			size += bytesPerStep + sizeOf(item)
		}
	}
	return size
}

func lengthOf(v value) (length int, has bool) {
	switch v.(type) {
	case string, []element, list, element, features, domains:
		return reflect.ValueOf(v).Len(), true
	}
	return 0, false
}

func isSet(v value) bool {
	if length, has := lengthOf(v); has {
		return length > 0
	}
	return v != 0 && v != false
}

func printed(v value) (string, error) {
	switch v := v.(type) {
	case string:
		return v, nil
	case int:
		return strconv.Itoa(v), nil
	case bool:
		return strconv.FormatBool(v), nil
	}
	return "", fmt.Errorf("%s cannot be printed", describe(v))
}

func describe(v value) string {
	switch v := v.(type) {
	case string:
		return fmt.Sprintf("%.80q", v)
	case []element, list:
		return "a list"
	case element:
		return fmt.Sprintf("an element with %q", slices.Sorted(maps.Keys(v)))
	case features, domains:
		return "what the rule matched"
	}
	return fmt.Sprint(v)
}
