package configfile

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/probe"
)

// The errors here end up in Events, and a command line may hold a secret. So none of them quotes one.

var (
	// commandLine starts with a variable, or has a space that is not inside the name of a directory.
	commandLine = regexp.MustCompile(`^\w+=|^[^/]*\s|\s[-/]|\s[^/]*$`)
	// placeholder finds what may be a fact. A shell's own ${NAME} is written the same way.
	placeholder = regexp.MustCompile(`\$?\$\{\s*([a-z]+[-.][^}]*?)(?::-[^}]*)?\}`)
	// interpreter names the programs whose scriptFlag is followed by code.
	interpreter = regexp.MustCompile(`^((a|ba|da|k|z)?sh|python[\d.]*|perl|ruby)$`)
	scriptFlag  = regexp.MustCompile(`^-[a-z]*[ce][a-z]*$`)
)

func (l *loader) exec(d checkDoc) probe.Probe {
	command := valuesOf(d.Exec)
	if len(command) == 0 || command[0] == "" {
		l.failf(d.Self.line, "exec needs a command")
		return probe.Exec{}
	}
	program, onHost := d.Exec[0], l.boolean(d.OnHost)
	isPath := strings.Contains(program.value, "/")
	switch {
	case commandLine.MatchString(program.value) && (len(command) == 1 || !isPath):
		l.failf(program.line, "exec runs without a shell; write the program and its arguments as a list, or as [sh, -c, 'THE COMMAND LINE']")
	case !isPath || filepath.IsAbs(program.value):
	case onHost:
		l.failf(program.line, "onHost needs the full path on the host, starting with /")
	default:
		command[0] = l.pathOf(program)
		if !strings.Contains(command[0], "/") {
			command[0] = "./" + command[0] // or it would be looked for on PATH
		}
	}
	return probe.Exec{Command: command, OnHost: onHost}
}

// arguments returns a template for each of a command's arguments, or nil if none needs filling in.
func (l *loader) arguments(command []scalar) []expr.Template {
	var templates []expr.Template
	interpreted, isScript, filled := false, false, false
	for i, arg := range command {
		template := argumentTemplate(arg.value)
		for _, fact := range template.Facts() {
			switch {
			case i == 0:
				l.failf(arg.line, "exec: %s cannot choose the program; pass it as an argument", fact)
			case isScript:
				l.failf(arg.line, `exec: the value of %s would run as code; pass it after the script, as in [sh, -c, 'check "$1"', sh, '${%[1]s}']`, fact)
			case strings.HasPrefix(fact, facts.Label+"-"):
				l.failf(arg.line, "exec cannot read %s: whoever can label the Node would steer the command", fact)
			}
			l.use(fact, "exec", arg.line)
		}
		isScript = interpreted && scriptFlag.MatchString(arg.value)
		interpreted = interpreted || interpreter.MatchString(filepath.Base(arg.value))
		filled = filled || len(template) > 1
		templates = append(templates, template)
	}
	if !filled {
		return nil
	}
	return templates[1:]
}

// argumentTemplate is [expr.ParseTemplate], except that what names no source of facts stays as it is.
func argumentTemplate(text string) expr.Template {
	var template expr.Template
	done := 0
	for _, at := range placeholder.FindAllStringSubmatchIndex(text, -1) {
		if _, err := facts.SourceOf(strings.TrimSpace(text[at[2]:at[3]])); err != nil {
			continue
		}
		parts, _ := expr.ParseTemplate(text[at[0]:at[1]]) // it is closed, and its source exists
		template = slices.Concat(template, expr.Literal(text[done:at[0]]), parts)
		done = at[1]
	}
	return append(template, expr.Part{Text: text[done:]})
}
