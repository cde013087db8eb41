package agent

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/internal/model/orders"
)

// faults gives what the Node's records say.
func (s scrape) faults(node *corev1.Node, d rules.Decision) {
	s.flag("muster_out", orders.IsOut(node), "1 while the Node is out for repair.")
	ended := map[string]float64{}
	for _, f := range d.Memory.History {
		ended[f.Check]++
	}
	for _, c := range d.Checks {
		if c.State == health.NotApplicable && c.Held == "" && ended[c.Name] == 0 {
			continue
		}
		s := s.with("check", c.Name)
		s.flag("muster_check_held", c.Held != "", "1 while a check's taint waits for `muster return`, although its fault has ended.")
		s.gauge("muster_check_fault_start_timestamp_seconds", float64(max(c.FaultSince.Unix(), 0)), "When a check's open fault began, or 0.")
		s.gauge("muster_check_ended_faults", ended[c.Name], "A check's faults in the Node's history.")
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
