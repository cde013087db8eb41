package rules

import (
	"cmp"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/internal/model/probe"
)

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
