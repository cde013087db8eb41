package configfile

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/probe"
	"github.com/muster/muster/pkg/plan"
)

var oneWord = regexp.MustCompile(`^[A-Za-z]\w*$`)

func isReason(text string) bool { return len(text) <= 128 && oneWord.MatchString(text) }

// checks loads the file's checks and the imported ones, and returns the line of each.
func (l *loader) checks(doc *document) (lines map[string]config.Line) {
	lines = map[string]config.Line{}
	add := func(c config.Check, line config.Line) {
		if first, ok := lines[c.Name]; ok {
			l.failf(line, "check %q is defined twice, here and on %s", c.Name, otherLine(first, line))
		}
		lines[c.Name] = line
		l.config.Checks = append(l.config.Checks, c)
	}
	var probeless []checkDoc
	for _, d := range doc.Checks {
		if d.given() || d.Expect.Self.given() {
			add(l.check(d), d.Self.line)
		} else {
			probeless = append(probeless, d)
		}
	}
	own := len(l.config.Checks)
	monitors := map[string]bool{}
	for _, file := range doc.NPDPlugins {
		for _, c := range l.npdChecks(file, monitors) {
			c.Name = unique(c.Name, lines)
			_, c.ReadsLog = c.Probe.(probe.Log)
			c.ProbeID, c.Repeat = importedProbeID(c.Probe), defaultRepeat(c.Until)
			c.Digest = importedDigest(c)
			add(c, file.line)
		}
	}
	// A check with no probe adds to the imported one of its name.
	imported := l.config.Checks[own:]
	var names []string
	for _, c := range imported {
		names = append(names, c.Name)
	}
	for _, d := range probeless {
		switch i := slices.Index(names, d.Name.value); {
		case i >= 0:
			l.effects(d, &imported[i])
		case l.checksMissing: // its probe may be in the file that has the error
		case len(names) > 0:
			l.failf(d.Self.line, "check %q needs a probe, or the name of a rule from npdPlugins: %s", d.Name.value, strings.Join(names, ", "))
		default:
			add(l.check(d), d.Self.line)
		}
	}
	return lines
}

func (l *loader) check(d checkDoc) config.Check {
	c := config.Check{Spec: check.Spec{Name: d.Name.value}, Reason: camel(d.Name.value) + "Failed", PassReason: "CheckPassed"}
	if !validName(c.Name) {
		l.failf(cmp.Or(d.Name.line, d.Self.line), "a check needs a name of lower-case letters, digits and '-', %d at most; found %q", maxCheckName, c.Name)
	}
	if c.Expect = l.condition(d.Expect, "expect"); c.Expect == nil {
		c.Probe, c.Arguments = l.probe(d), l.arguments(d.Exec)
	} else {
		l.checkExpect(d)
	}
	setProbeDefaults(&c)

	if c.ProbeID = probeID(d.probeDoc); c.Expect != nil {
		c.ProbeID = probeID(d.Expect)
	}
	c.Event = l.boolean(d.NotifyOnly)
	if c.Event && !c.ReadsLog {
		l.failf(d.NotifyOnly.line, "notifyOnly needs kernelLog, journal or logFile")
	}
	// A line does not go away, so without a window only a reboot ends its failure.
	c.Until.Reboot = c.ReadsLog && !c.Windowed && !c.Event
	l.effects(d, &c)
	return c
}

// setProbeDefaults sets what follows from the kind of a check's probe.
func setProbeDefaults(c *config.Check) {
	c.Interval, c.Timeout, c.FailureThreshold, c.SuccessThreshold = 10*time.Second, 3*time.Second, 3, 2
	switch p := c.Probe.(type) {
	case probe.Log:
		c.FailureThreshold, c.SuccessThreshold = 1, 1
		c.ReadsLog, c.Windowed = true, p.Within != 0
	case check.NodeCondition: // its reporter has already made up its mind
		c.FailureThreshold, c.SuccessThreshold = 1, 1
	case probe.Devices, probe.NVMe: // they cost more than most, and their subject does not change by the second
		c.Interval, c.Timeout, c.SuccessThreshold = 30*time.Second, 10*time.Second, 1
	case probe.NvidiaSmi: // without persistence mode, it first has to start each GPU
		c.Interval, c.Timeout, c.SuccessThreshold = time.Minute, 45*time.Second, 1
	}
}

func (l *loader) checkExpect(d checkDoc) {
	if d.given() {
		l.failf(d.Self.line, "check %q has expect and another probe; it needs exactly one", d.Name.value)
	}
	for _, s := range []scalar{d.Interval, d.Timeout, d.FailureThreshold, d.SuccessThreshold} {
		if s.given() {
			l.failf(s.line, "expect follows the facts as they change, so it has no interval, timeout or threshold")
		}
	}
}

// effects sets the fields of c, other than its probe, that d gives.
func (l *loader) effects(d checkDoc, c *config.Check) {
	c.Scope, c.Required = l.scope(d.scopeDoc, d.Self), l.boolean(d.Required)
	c.Interval, c.Timeout = l.duration(d.Interval, c.Interval), l.duration(d.Timeout, c.Timeout)
	c.FailureThreshold, c.SuccessThreshold = l.count(d.FailureThreshold, c.FailureThreshold), l.count(d.SuccessThreshold, c.SuccessThreshold)
	c.Condition, c.Reason = cmp.Or(d.Condition.value, c.Condition), cmp.Or(d.Reason.value, c.Reason)

	if err := validate(plan.Key{Kind: plan.Condition, Name: d.Condition.value}, "True"); err != nil && d.Condition.given() {
		l.failf(d.Condition.line, "condition %q: %w", d.Condition.value, err)
	}
	if d.Reason.given() && !isReason(d.Reason.value) {
		l.failf(d.Reason.line, "reason %q is not one CamelCase word", d.Reason.value)
	}
	if d.Until.given() {
		c.Until = l.until(d.Until)
	}
	if c.When != nil || c.Hosts != nil {
		c.ScopeID = probeID(d.scopeDoc)
	}
	l.checkRepeat(d, c)
	l.checkRun(d, c)
	c.Digest += probeID(d)
	l.checkGate(d, c)
	l.checkTaint(d, c)
	if c.Event && (d.Condition.given() || d.Taint.Self.given() || d.Until.given() || c.Required) {
		l.failf(d.Self.line, "check %q only posts Events and never fails, so it cannot have a condition, a taint, until or required", c.Name)
	}
}

func (l *loader) until(s scalar) config.Until {
	switch s.value {
	case "reboot":
		return config.Until{Reboot: true}
	case "cleared":
		return config.Until{Cleared: true}
	}
	after, err := time.ParseDuration(s.value)
	if err != nil || after < minDuration {
		l.failf(s.line, "until: %q is not reboot, cleared or a duration such as 30m", s.value)
	}
	return config.Until{After: after}
}

func (l *loader) checkGate(d checkDoc, c *config.Check) {
	c.Gate = config.Gate(d.Gate.value)
	l.needs("gate", d.Gate, "taint", d.Taint.Self)
	if d.Gate.given() && c.Gate != config.GateBoot && c.Gate != config.GateOnce {
		l.failf(d.Gate.line, "gate %q is not boot or once", c.Gate)
	}
	if _, readsCondition := c.Probe.(check.NodeCondition); readsCondition && c.Gate == config.GateBoot {
		l.failf(d.Gate.line, "a boot gate cannot use nodeCondition: the last boot's condition would open it; use another probe, or gate: once")
	}
	if d.Gate.given() && c.Until != (config.Until{}) {
		l.failf(d.Gate.line, "a gate cannot have until, which a log probe has unless it has within: a gate waits for a first pass, and until would outlast it")
	}
}

func (l *loader) checkTaint(d checkDoc, c *config.Check) {
	l.needs("maxNodes", d.MaxNodes, "taint", d.Taint.Self)
	l.needs("budget", d.Budget, "taint", d.Taint.Self)
	l.needs("per", d.Per, "taint", d.Taint.Self)
	if !d.Taint.Self.given() {
		return
	}
	key, value := d.Taint.split()
	if err := validate(key, value.value); err != nil {
		l.failf(value.line, "taint %q: %w", key.Name, err)
	}
	name, effect, _ := strings.Cut(key.Name, ":")
	c.Taint = &corev1.Taint{Key: name, Value: value.value, Effect: corev1.TaintEffect(effect)}

	switch evicts := c.Taint.Effect == corev1.TaintEffectNoExecute; {
	case d.Gate.given() && evicts:
		l.failf(value.line, "a gate cannot be NoExecute: gates have no budget, so it could evict the whole fleet; use NoSchedule")
	case d.Gate.given() && (d.MaxNodes.given() || d.Budget.given() || d.Per.given()):
		l.failf(cmp.Or(d.MaxNodes.line, d.Budget.line, d.Per.line), "a gate cannot have maxNodes or a budget: every new Node must wait for it")
	case d.MaxNodes.given() && d.Budget.given():
		l.failf(d.Budget.line, "give maxNodes for a budget of the check's own, or budget for a shared one, and not both")
	case d.Per.given() && d.Budget.given():
		l.failf(d.Per.line, "per belongs in the budget that this check names")
	case d.Budget.given():
		c.Budget = l.namedBudget(d.Budget)
	case !d.Gate.given():
		c.Budget = l.ownBudget(d)
	}
}

func camel(name string) string {
	var text strings.Builder
	for word := range strings.SplitSeq(name, "-") {
		if word != "" {
			text.WriteString(strings.ToUpper(word[:1]) + word[1:])
		}
	}
	return text.String()
}

var thriceAWeek = config.Repeat{Count: 3, Within: 7 * 24 * time.Hour}

// defaultRepeat is on where a reboot would hide a fault that keeps coming back.
func defaultRepeat(until config.Until) config.Repeat {
	if until.Reboot {
		return thriceAWeek
	}
	return config.Repeat{}
}

func (l *loader) checkRepeat(d checkDoc, c *config.Check) {
	r := d.Repeat
	switch {
	case !r.Self.given():
		c.Repeat = defaultRepeat(c.Until)
		return
	case strings.ContainsAny(r.Self.value, "0123456789"):
		l.failf(r.Self.line, "repeat is true, false or {count, within}; for a number of faults, write {count: %s}", r.Self.value)
	case r.Self.value != "" && !l.boolean(r.Self):
		c.Repeat = config.Repeat{}
		return
	case d.Gate.given() || c.Event:
		l.failf(r.Self.line, "repeat counts faults, and neither a gate nor a check that only posts Events has any")
	}
	c.Repeat = config.Repeat{Count: l.count(r.Count, thriceAWeek.Count), Within: l.duration(r.Within, thriceAWeek.Within)}
	if c.Repeat.Count > config.MaxRepeats {
		l.failf(r.Count.line, "repeat: count is over the limit of %d", config.MaxRepeats)
	}
}

func (l *loader) checkRun(d checkDoc, c *config.Check) {
	if !d.Run.given() || d.Run.value == "always" {
		return
	}
	if d.Run.value != "onReturn" {
		l.failf(d.Run.line, "run %q is not always or onReturn", d.Run.value)
		return
	}
	if _, readsNode := c.Probe.(check.NodeCondition); readsNode || c.ReadsLog || probe.HasPast(c.Probe) || c.Expect != nil || c.Monitor != "" {
		l.failf(d.Run.line, "run: onReturn needs a probe that runs and ends, such as exec; a return waits for every other check as it is")
	}
	for _, field := range []struct {
		name  string
		value scalar
	}{
		{"interval", d.Interval}, {"failureThreshold", d.FailureThreshold}, {"successThreshold", d.SuccessThreshold},
		{"condition", d.Condition}, {"taint", d.Taint.Self}, {"required", d.Required}, {"until", d.Until}, {"repeat", d.Repeat.Self},
	} {
		if field.value.given() {
			l.failf(field.value.line, "a check with run: onReturn runs once and decides only the return, so it cannot have %s", field.name)
		}
	}
	c.OnReturn, c.FailureThreshold, c.SuccessThreshold = true, 1, 1
	c.Timeout = l.duration(d.Timeout, time.Hour)
}
