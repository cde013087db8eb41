package configfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/probe"
	"github.com/muster/muster/pkg/plan"
)

// A monitor is a file of node-problem-detector's. Its plugin says which of the fields count.
type monitor struct {
	Plugin       string
	PluginConfig struct {
		pluginTiming
		MaxOutput                                   int `json:"max_output_length"`
		Source, Timestamp, TimestampFormat, Message string
	}
	LogPath, Lookback, Delay string
	BufferSize               int
	SkipList                 []string
	Conditions               []npdCondition
	Rules                    []npdRule
}

type npdCondition struct{ Type, Reason, Message string }

// An npdRule runs a script, or looks for a pattern in a log.
type npdRule struct {
	Type, Condition, Reason string
	pluginTiming
	Path                                   string
	Args                                   []string
	Pattern, PatternGeneratedMessageSuffix string
}

type pluginTiming struct {
	Interval string `json:"invoke_interval"`
	Timeout  string `json:"timeout"`
}

// npdChecks returns the checks of the files that a path or a glob names. seen has the files that others named.
func (l *loader) npdChecks(pattern scalar, seen map[string]bool) (checks []config.Check) {
	for _, path := range l.glob(pattern, "npdPlugins") {
		if !seen[filepath.Clean(path)] {
			seen[filepath.Clean(path)] = true
			checks = append(checks, l.monitorChecks(pattern, path)...)
		}
	}
	return checks
}

func (l *loader) monitorChecks(file scalar, path string) []config.Check {
	text, err := l.read(path)
	if err != nil {
		l.failf(file.line, "npdPlugins: %w", err)
		l.checksMissing = true
		return nil
	}
	var named struct{ Source, Plugin string }
	_ = json.Unmarshal(text, &named) // a source that is not text counts as none
	// node-problem-detector keeps the files of its statistics and exporters in the same directory.
	if path != l.pathOf(file) && json.Valid(text) && named.Plugin == "" {
		l.warnf(file.line, "npdPlugins: %s names no plugin, so it is not a monitor that can run as checks", path)
		return nil
	}
	checks, errs := parseNPD(text)
	for _, err := range errs {
		l.failf(file.line, "npdPlugins: %s: %w", path, err)
		l.checksMissing = true
	}
	for i, c := range checks {
		checks[i].Monitor = cmp.Or(named.Source, filepath.Base(path))
		if advice := helperAdvice(c); advice != "" {
			l.warnf(file.line, "npdPlugins: %s: %s", path, advice)
		}
	}
	return checks
}

// parseNPD returns a check for each sound rule, and an error for each other.
func parseNPD(text []byte) (checks []config.Check, errs []error) {
	var m monitor
	if err := m.decode(text); err != nil {
		return nil, []error{err}
	}
	convert, err := m.converter()
	if err != nil {
		return nil, []error{err}
	}
	for i, rule := range m.Rules {
		if c, err := convert(rule); err != nil {
			errs = append(errs, fmt.Errorf("rule %d: %w", i+1, err))
		} else {
			checks = append(checks, c)
		}
	}
	return checks, errs
}

// converter returns what makes a check of one of the monitor's rules.
func (m *monitor) converter() (func(npdRule) (config.Check, error), error) {
	switch plugin := strings.ToLower(m.Plugin); plugin {
	case "custom":
		return m.scriptCheck, nil
	case "kmsg", "journald", "filelog":
		source, sourceErr := m.source(plugin)
		selection, selectionErr := m.selection(plugin)
		return func(rule npdRule) (config.Check, error) { return m.logCheck(rule, source, selection) }, cmp.Or(sourceErr, selectionErr)
	}
	return nil, fmt.Errorf("plugin is %q, and only custom, kmsg, journald and filelog can run as checks", m.Plugin)
}

// decode is [json.Unmarshal], with the line in its errors.
func (m *monitor) decode(text []byte) error {
	err := json.Unmarshal(text, m)
	if err == nil {
		return nil
	}
	var offset int64
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = syntax.Offset
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		offset = mismatch.Offset
		field := cmp.Or(mismatch.Field[strings.LastIndex(mismatch.Field, ".")+1:], "the file")
		err = fmt.Errorf("%s cannot be a JSON %s", strings.ToLower(field[:1])+field[1:], mismatch.Value)
	}
	return fmt.Errorf("line %d: %w", 1+bytes.Count(text[:offset], []byte("\n")), err)
}

func (r npdRule) temporary() bool { return strings.EqualFold(r.Type, "temporary") }

// check returns the check that does with spec's verdict what the rule asks.
func (r npdRule) check(spec check.Spec, conditions []npdCondition) (config.Check, error) {
	spec.Name, spec.FailureThreshold, spec.SuccessThreshold = kebab(r.Reason), 1, 1
	c := config.Check{Spec: spec, Reason: r.Reason, Inverted: true, Event: r.temporary()}
	declared := slices.IndexFunc(conditions, func(c npdCondition) bool { return c.Type == r.Condition })
	switch {
	case c.Name == "":
		return c, errors.New("it needs a reason")
	case r.temporary():
		return c, nil
	case !strings.EqualFold(r.Type, "permanent"):
		return c, fmt.Errorf("type %q is not permanent or temporary", r.Type)
	case declared < 0:
		return c, fmt.Errorf("condition %q is not among the file's conditions", r.Condition)
	}
	c.Condition, c.PassReason, c.PassMessage = r.Condition, conditions[declared].Reason, conditions[declared].Message
	if err := validate(plan.Key{Kind: plan.Condition, Name: c.Condition}, "True"); err != nil {
		return c, fmt.Errorf("condition %q: %w", c.Condition, err)
	}
	return c, nil
}

func (m *monitor) scriptCheck(rule npdRule) (config.Check, error) {
	interval, intervalErr := time.ParseDuration(cmp.Or(rule.Interval, m.PluginConfig.Interval, "30s"))
	timeout, timeoutErr := time.ParseDuration(cmp.Or(rule.Timeout, m.PluginConfig.Timeout, "5s"))
	switch {
	case intervalErr != nil || timeoutErr != nil || min(interval, timeout) < minDuration:
		return config.Check{}, fmt.Errorf("invoke_interval and timeout must be durations of %v or more", minDuration)
	case m.PluginConfig.MaxOutput < 0:
		return config.Check{}, errors.New("max_output_length is negative")
	case rule.Path == "":
		return config.Check{}, errors.New("it needs a path")
	}
	plugin := probe.Plugin{
		Command:   append([]string{rule.Path}, rule.Args...),
		MaxOutput: cmp.Or(m.PluginConfig.MaxOutput, 80),
		Temporary: rule.temporary(),
	}
	return rule.check(check.Spec{Probe: plugin, Interval: interval, Timeout: timeout}, m.Conditions)
}

var (
	wordStart = regexp.MustCompile(`[A-Z][a-z]`)
	wordEnd   = regexp.MustCompile(`([a-z0-9])([A-Z])`)
	notInName = regexp.MustCompile(`[^a-z0-9]+`)
)

// kebab makes a check's name of a reason: NTPIsDown becomes ntp-is-down.
func kebab(reason string) string {
	words := wordEnd.ReplaceAllString(wordStart.ReplaceAllString(reason, "-$0"), "$1-$2")
	name := notInName.ReplaceAllString(strings.ToLower(words), "-")
	return strings.Trim(name[:min(len(name), maxCheckName-4)], "-")
}

// unique numbers a name that is taken, since rules may share a reason.
func unique(name string, taken map[string]config.Line) string {
	candidate := name
	for n := 2; taken[candidate].Number > 0; n++ {
		candidate = fmt.Sprintf("%s-%d", name, n)
	}
	return candidate
}

// maxBufferSize bounds the lines that a monitor keeps, and joins for each match.
const maxBufferSize = 1000

func (m *monitor) logCheck(rule npdRule, source probe.Source, selection probe.Selection) (config.Check, error) {
	log := probe.Log{Source: source, Selection: selection, Pattern: rule.Pattern, Suffix: rule.PatternGeneratedMessageSuffix, Count: 1}
	if rule.Pattern == "" {
		return config.Check{}, errors.New("it needs a pattern")
	}
	if _, err := log.Compile(); err != nil {
		return config.Check{}, fmt.Errorf("pattern: %w", explainPattern(err))
	}
	c, err := rule.check(check.Spec{Probe: log}, m.Conditions)
	c.Until.Reboot = !rule.temporary()
	return c, err
}

func (m *monitor) source(plugin string) (probe.Source, error) {
	path := filepath.Clean(m.LogPath)
	switch {
	case plugin == "kmsg": // whatever logPath says
		return probe.Source{Kind: probe.KernelLog}, nil
	case plugin == "journald" && (m.LogPath == "" || path == "/var/log/journal" || path == "/run/log/journal"):
		// The system's journal is in either or both, depending on the host.
		return probe.Source{Kind: probe.Journal}, nil
	case !filepath.IsAbs(path):
		return probe.Source{}, fmt.Errorf("logPath needs the full path on the host, starting with /; found %q", m.LogPath)
	case plugin == "journald":
		return probe.Source{Kind: probe.Journal, Path: path}, nil
	}
	format := &probe.Format{Timestamp: m.PluginConfig.Timestamp, Message: m.PluginConfig.Message, Layout: m.PluginConfig.TimestampFormat, Skip: m.SkipList}
	if format.Timestamp == "" || format.Message == "" || format.Layout == "" {
		return probe.Source{}, errors.New("pluginConfig needs timestamp, timestampFormat and message")
	}
	for _, pattern := range []string{format.Timestamp, format.Message} {
		if _, err := regexp.Compile(pattern); err != nil {
			return probe.Source{}, fmt.Errorf("pluginConfig: %w", explainPattern(err))
		}
	}
	return probe.Source{Kind: probe.LogFile, Path: path, Format: format}, nil
}

func (m *monitor) selection(plugin string) (probe.Selection, error) {
	lookback, lookbackErr := time.ParseDuration(cmp.Or(m.Lookback, "0"))
	delay, delayErr := time.ParseDuration(cmp.Or(m.Delay, "0"))
	s := probe.Selection{Buffer: cmp.Or(m.BufferSize, 10), Lookback: lookback, Delay: delay}
	if plugin == "journald" {
		s.Identifier = m.PluginConfig.Source
	}
	switch {
	case lookbackErr != nil || delayErr != nil || min(lookback, delay) < 0:
		return s, errors.New("lookback and delay must be durations, such as 5m")
	case s.Buffer < 1 || s.Buffer > maxBufferSize:
		return s, fmt.Errorf("bufferSize is %d, and must be from 1 to %d", s.Buffer, maxBufferSize)
	case plugin == "journald" && s.Identifier == "":
		return s, errors.New("pluginConfig needs source, the SYSLOG_IDENTIFIER to read")
	}
	return s, nil
}
