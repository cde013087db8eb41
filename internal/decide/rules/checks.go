package rules

import (
	"cmp"
	"slices"
	"strings"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/internal/model/probe"
)

// checks returns each configured check with whether it applies, and its result.
func (e *evaluation) checks() []health.Check {
	checks := make([]health.Check, len(e.Config.Checks))
	for i := range checks {
		c := &e.Config.Checks[i]
		checks[i] = health.Check{Check: c, Applies: e.applies(c.Scope), Result: e.Results[c.Name], Announced: e.Announced[c.Name]}
		if c.Expect != nil {
			checks[i].Result = expectation(c.Expect.Eval(e))
		}
		if c.Arguments != nil {
			fillArguments(&checks[i], e)
		}
	}
	return checks
}

// expectation is the result of an expect check, which needs no probe.
func expectation(r expr.Result) check.Result {
	result := check.Result{State: check.Unknown, Message: strings.Join(r.Reasons, ", ")}
	switch r.Truth {
	case expr.True:
		result.State, result.HasPassed = check.Passing, true
	case expr.False:
		result.State = check.Failing
	}
	return result
}

// probes returns what to run. Whoever only looks on must not start a burn-in.
func (e *evaluation) probes() []check.Spec {
	return slices.DeleteFunc(e.health.Probes(), func(spec check.Spec) bool { return e.Unlimited && spec.Demand != "" })
}

// fillArguments puts this machine's facts into an exec check's command. Without
// one of them there is nothing to run, and the check is unknown.
func fillArguments(c *health.Check, env expr.Env) {
	own := *c.Check // the config is shared
	c.Check = &own
	exec, _ := c.Probe.(probe.Exec)
	exec.Command = []string{exec.Command[0]}
	for _, argument := range c.Arguments {
		filled := argument.Fill(env)
		if filled.Missing != "" || filled.Doubt != "" {
			c.Probe = nil
			c.Result = check.Result{State: check.Unknown, Message: "cannot fill in its command: " + cmp.Or(filled.Doubt, "no "+filled.Missing)}
			return
		}
		exec.Command = append(exec.Command, filled.Text)
	}
	c.Probe = exec
}
