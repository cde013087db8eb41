package health_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/expr"
)

// Each step is also held to settling at once, by machine.do.
func TestNothingButAPassOrAPersonLiftsATaint(t *testing.T) {
	for seed, fields := range []string{
		"exec: probe", "exec: probe, until: reboot", "exec: probe, until: 10m, repeat: true",
		"kernelLog: Xid", "kernelLog: Xid, until: 10m", "kernelLog: {pattern: Xid, within: 20m}",
	} {
		t.Run(fields, func(t *testing.T) {
			named := func(name string) string {
				return fmt.Sprintf("[{name: %s, when: cpu-count > 1, %s, KEYS}]", name, fields)
			}
			m, random := newMachine(t, named("a")), rand.New(rand.NewPCG(uint64(seed), 0))
			failure := fails
			if c := m.config.Checks[0]; c.Windowed {
				failure = logs(20 * time.Minute)
			} else if c.ReadsLog {
				failure = line
			}
			accidents := []step{
				restart, reboot, blind, failure, says("a", health.NotApplicable), vanish, scope(expr.Unknown), scope(expr.True), onTrial("a"),
				times(1, onTrial(), edit(named("b")), edit(named("a"))),
			}
			remedies := []step{passes, passes, clears, returns, forces, wait(time.Hour), onTrial()}
			for range 25 {
				m.do(remedies[random.IntN(len(remedies))])
				m.do(together(onTrial(), scope(expr.True), passes)) // so that no order is left to be obeyed
				m.do(failure)
				for range 4 {
					m.do(accidents[random.IntN(len(accidents))])
					tainted(m)
				}
			}
		})
	}
}
