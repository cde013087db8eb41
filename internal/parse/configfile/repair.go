package configfile

import (
	"strings"
	"time"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/probe"
)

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
