package agent

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/internal/model/orders"
)

var (
	nodeOut     = describe("out", "1 while the Node is out for repair.")
	checkHeld   = describe("check_held", "1 while a check's taint waits for `muster return`, although its fault has ended.", "check")
	faultStart  = describe("check_fault_start_timestamp_seconds", "When a check's open fault began, or 0.", "check")
	endedFaults = describe("check_ended_faults", "A check's faults in the Node's history.", "check")
)

// faults gives what the Node's records say.
func (s scrape) faults(node *corev1.Node, d rules.Decision) {
	s.flag(nodeOut, orders.IsOut(node))
	ended := map[string]float64{}
	for _, f := range d.Memory.History {
		ended[f.Check]++
	}
	for _, c := range d.Checks {
		if c.State == health.NotApplicable && c.Held == "" && ended[c.Name] == 0 {
			continue
		}
		s.flag(checkHeld, c.Held != "", c.Name)
		s.gauge(faultStart, float64(max(c.FaultSince.Unix(), 0)), c.Name)
		s.gauge(endedFaults, ended[c.Name], c.Name)
	}
}

// addFaultStatements says what needs a person to bring the Node back.
func addFaultStatements(all map[statement]bool, d *rules.Decision) {
	if out := d.Orders.Out; out != nil {
		all[statement{corev1.EventTypeNormal, "TakenOut", "Taken out " + out.Given(), "The Node is back in service"}] = true
	}
	for _, c := range d.Checks {
		if c.Held == health.HeldForRepeats {
			message := "Check " + c.Name + " is held until `muster return`: " + c.Held.Explain(c.Repeats)
			all[statement{corev1.EventTypeWarning, "RepeatHeld", message, ""}] = true
		}
	}
	switch r := d.Memory.Return; r.State {
	case health.Proving:
		all[statement{message: "Returning: " + r.Why}] = true
	case health.ReturnFailed:
		all[statement{corev1.EventTypeWarning, "ReturnFailed", "The return failed: " + r.Why, ""}] = true
	}
}
