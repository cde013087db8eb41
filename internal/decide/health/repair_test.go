package health_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/pkg/plan"
)

const burnIn = "[{name: a, kernelLog: Xid, KEYS}, {name: one, run: onReturn, exec: one}, {name: two, run: onReturn, exec: two}]"

var (
	isOut  = taints("muster.internal/out")
	proven = times(1, says("one", check.Passing), says("two", check.Passing))
)

func why(want string) step { return func(m *machine) { equal(m.t, want, m.memory().Return.Why) } }

// tidy checks that a return has left nothing behind.
func tidy(m *machine) {
	given := orders.Read(m.node, m.now)
	equal(m.t, []*orders.Order{nil, nil}, []*orders.Order{given.Out, given.Return})
	equal(m.t, health.Return{}, m.memory().Return)
}

func TestANodeThatIsOut(t *testing.T) {
	const evicts = "[{name: a, exec: probe, taint: 'sick:NoExecute', maxNodes: 1}]"
	noSlot := func(m *machine) { equal(m.t, 0, len(m.capped)) }
	tell(t, map[string]story{
		"stays so":          {polled, []step{out, func(m *machine) { m.node.Spec.Taints = nil }, isOut}},
		"evicts nothing":    {evicts, []step{out, fails, isOut, noSlot}},
		"gives up its slot": {evicts, []step{fails, out, taints("muster.internal/out", "sick"), noSlot}},
		"is in no record": {"[]", []step{out, func(m *machine) {
			equal(m.t, "", m.node.Annotations[plan.RecordAnnotation("")])
		}}},
		"is out when made again": {"[]", []step{out, func(m *machine) {
			m.node.UID, m.node.Annotations, m.node.Spec.Taints = "second", nil, nil
		}, isOut, func(m *machine) { equal(m.t, "ana", orders.Read(m.node, m.now).Out.By) }}},
	})
}

func TestAReturn(t *testing.T) {
	cancel := func(m *machine) { delete(m.node.Annotations, orders.ReturnAnnotation) }
	tell(t, map[string]story{
		"with no checks": {"[]", []step{out, returns, untainted, tidy}},
		"runs one check at a time": {burnIn, []step{
			line, out, probing("a"), returns, faults("a returned"), probing("a", "one"), why("check one is running"),
			says("one", check.Passing), probing("a", "two"), isOut, says("two", check.Passing), untainted, probing("a"), tidy,
		}},
		"runs only the unfinished one again": {burnIn, []step{passes, out, returns, says("one", check.Passing), restart, probing("a", "two"), isOut}},
		"stops at a failure": {burnIn, []step{
			passes, out, returns, says("one", check.Failing), isOut, probing("a"), why("check one failed: it is failing"), faults("one open"),
			returns, why("check one is running"), proven, untainted, faults("one recovered"),
		}},
		"takes no unknown for a pass": {burnIn, []step{passes, out, returns, says("one", check.Unknown), isOut, why("check one is unknown: it is unknown")}},
		"fails if the machine goes down": {burnIn, []step{
			passes, out, returns, reboot, isOut, probing("a"), why("check one failed: the machine restarted while it ran"),
		}},
		"fails on a line from the burn-in": {burnIn, []step{passes, out, returns, line, proven, why("check a failed: it is failing")}},
		"waits for a log to be read":       {burnIn, []step{out, returns, probing("a"), passes, probing("a", "one")}},
		"waits for other checks":           {polled, []step{out, returns, isOut, why("check a has yet to decide"), passes, untainted}},
		"fails while one is blind":         {polled, []step{blind, out, returns, isOut, passes, isOut}},
		"is called off":                    {burnIn, []step{passes, out, returns, cancel, probing("a"), isOut}},
		"keeps a hold until it passes":     {burnIn, []step{times(3, crash), returns, tainted, proven, untainted}},
		"keeps an until's taint likewise":  {burnIn, []step{line, returns, tainted, condition("True"), says("one", check.Failing), tainted, clears, untainted}},
		"is forced":                        {burnIn, []step{times(3, crash), out, returns, says("one", check.Failing), forces, untainted, probing("a"), tidy}},
		"is forced past no failing probe":  {polled, []step{fails, out, forces, tainted}},
	})
}

func TestAReturnWaitsForEveryInstance(t *testing.T) {
	other := func(state health.ReturnState) step {
		return func(m *machine) {
			memo, _ := json.Marshal(health.Memory{Boot: "1", Return: health.Return{Given: m.memory().Return.Given, State: state}})
			m.node.Annotations[plan.MemoAnnotation("other")] = string(memo)
		}
	}
	tell(t, map[string]story{
		"passes": {"[]", []step{out, other(""), returns, wait(time.Hour), isOut, other(health.ReturnPassed), untainted}},
		"fails":  {"[]", []step{out, other(""), returns, other(health.ReturnFailed), isOut}},
	})
}
