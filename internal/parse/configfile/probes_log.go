package configfile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"

	"github.com/muster/muster/internal/model/probe"
)

// maxLogCount bounds the matches that a check must remember.
const maxLogCount = 10_000

// patternDoc has the fields that every log probe has.
type patternDoc struct {
	Pattern     scalar `yaml:"pattern" required:"true" doc:"A Go regular expression, which may match anywhere in a line."`
	Count       scalar `yaml:"count" type:"integer" doc:"How many matching lines make the check fail. The default is 1."`
	Within      scalar `yaml:"within" doc:"Count only lines this recent, so that the check recovers by itself."`
	Delay       scalar `yaml:"delay" doc:"Ignore the lines of this long after boot."`
	UnlessAfter scalar `yaml:"unlessAfter" doc:"A second pattern. A line that matches it excuses the next line that matches the first."`
}

type kernelLogDoc struct {
	Self       scalar `yaml:",short"`
	KernelOnly scalar `yaml:"kernelOnly" type:"boolean" doc:"true ignores what programs write to the kernel's log."`
	HostDisks  scalar `yaml:"hostDisks" type:"boolean" doc:"true ignores lines about a disk that is not the host's own, such as a pod's iSCSI volume."`
	patternDoc `yaml:",inline"`
}

type journalDoc struct {
	Self       scalar `yaml:",short"`
	Unit       scalar `yaml:"unit" doc:"Only messages from this unit, and systemd's about it."`
	Identifier scalar `yaml:"identifier" doc:"Only messages with this SYSLOG_IDENTIFIER, which is usually the program's name."`
	patternDoc `yaml:",inline"`
}

type logFileDoc struct {
	Self       scalar `yaml:",line"`
	Path       scalar `yaml:"path" required:"true" doc:"The file. It is followed from its end, and through rotation."`
	patternDoc `yaml:",inline"`
}

func (l *loader) kernelLog(d checkDoc) probe.Probe {
	p := l.logProbe(probe.Source{Kind: probe.KernelLog}, d.KernelLog.Self, d.KernelLog.patternDoc)
	p.Selection.KernelOnly, p.HostDisks = l.boolean(d.KernelLog.KernelOnly), l.boolean(d.KernelLog.HostDisks)
	return p
}

func (l *loader) journal(d checkDoc) probe.Probe {
	p := l.logProbe(probe.Source{Kind: probe.Journal}, d.Journal.Self, d.Journal.patternDoc)
	p.Selection.Identifier = d.Journal.Identifier.value
	if d.Journal.Unit.given() {
		p.Selection.Unit = l.unit(d.Journal.Unit)
	}
	return p
}

func (l *loader) logFile(d checkDoc) probe.Probe {
	source := probe.Source{Kind: probe.LogFile, Path: l.hostPath("logFile", cmp.Or(d.LogFile.Path, d.LogFile.Self))}
	return l.logProbe(source, d.LogFile.Self, d.LogFile.patternDoc)
}

func (l *loader) logProbe(source probe.Source, self scalar, d patternDoc) probe.Log {
	pattern := cmp.Or(d.Pattern, self)
	p := probe.Log{Source: source, Pattern: pattern.value, Count: l.count(d.Count, 1), Within: l.duration(d.Within, 0)}
	if p.Pattern == "" {
		l.failf(self.line, "%s needs a pattern", source.Kind)
	} else if _, err := p.Compile(); err != nil {
		l.failf(pattern.line, "pattern: %w", explainPattern(err))
	}
	p.Selection.Delay, p.UnlessAfter = l.duration(d.Delay, 0), d.UnlessAfter.value
	if _, err := regexp.Compile(p.UnlessAfter); err != nil {
		l.failf(d.UnlessAfter.line, "unlessAfter: %w", explainPattern(err))
	}
	if p.Count > maxLogCount {
		l.failf(d.Count.line, "count is %d, and may be %d at most", p.Count, maxLogCount)
	}
	return p
}

func explainPattern(err error) error {
	bad, ok := errors.AsType[*syntax.Error](err)
	if !ok {
		return err
	}
	hint := ""
	if bad.Code == syntax.ErrInvalidPerlOp || bad.Code == syntax.ErrInvalidNamedCapture || bad.Code == syntax.ErrInvalidEscape {
		hint = "; Go's regular expressions have no lookaround and no backreferences"
	}
	return fmt.Errorf("%s in %#q%s", bad.Code, bad.Expr, hint)
}
