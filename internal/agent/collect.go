package agent

import (
	"maps"
	"math"
	"runtime"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/decide/rollout"
	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/internal/parse/textfile"
	"github.com/muster/muster/pkg/plan"
)

// Describe sends nothing: which series exist depends on the config.
func (m *metrics) Describe(chan<- *prometheus.Desc) {}

// A scrape takes the series of one answer to /metrics, and gives each its labels.
type scrape struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

func (s scrape) with(label, value string) scrape {
	labels := prometheus.Labels{label: value}
	maps.Copy(labels, s.labels)
	return scrape{s.out, labels}
}

func (s scrape) gauge(name string, value float64, help string) {
	s.out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, s.labels), prometheus.GaugeValue, value)
}

func (s scrape) flag(name string, on bool, help string) {
	value := 0.0
	if on {
		value = 1
	}
	s.gauge(name, value, help)
}

func (s scrape) counter(name string, value int64, help string) {
	s.out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, s.labels), prometheus.CounterValue, float64(value))
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	s, snapshot := scrape{out: out}, m.agent.snapshot.Load()
	world := m.agent.lastWorld(snapshot)
	decision := rules.Decide(world)
	s.agent(m.agent.status(snapshot, decision))
	s.keys(m.agent.outcome.Load().Plan)
	s.limits(decision)
	s.gauge("muster_config_warnings", float64(len(snapshot.Config.Warnings)), "Warnings about the config in use.")
	for i, c := range snapshot.Config.Checks {
		if decision.Checks[i].State != health.NotApplicable {
			s.with("check", c.Name).check(c, decision.Checks[i], world.Results[c.Name])
		}
	}
	s.faults(world.Node, decision)
	m.problems(s, world, decision)
	if credential := m.agent.credential; credential != nil {
		expires, lifetime := credential.Validity()
		s.gauge("muster_credential_remaining_seconds", time.Until(expires).Seconds(), "Time until an enrolled host's stored token expires.")
		s.gauge("muster_credential_lifetime_seconds", lifetime.Seconds(), "The whole life of that token. It is renewed after a third of it.")
	}
}

func (s scrape) agent(status Status) {
	s.with("version", status.Version).with("goversion", runtime.Version()).gauge("muster_build_info", 1, "Always 1, with the version in its labels.")
	s.with("hash", status.ConfigHash).gauge("muster_config_info", 1, "Always 1, with the hash of the config in use.")
	s.gauge("muster_last_success_timestamp_seconds", float64(max(status.LastSuccess.Unix(), 0)), "When a pass last succeeded, or 0. One runs at least every minute.")
	s.flag("muster_registered", status.Registered, "1 if the Node exists.")
	s.flag("muster_config_stale", status.ConfigError != "", "1 if the config on disk is broken, so that the last good one is in use.")
	s.flag("muster_record_usable", status.RecordError == "", "0 if the ownership record is corrupt, too large or from a newer muster.")
	for _, mode := range []Mode{Standalone, BesideKubelet} {
		s.with("mode", string(mode)).flag("muster_mode", status.Mode == mode, "1 for the current mode: standalone, or kubelet when beside one.")
	}
	for _, source := range status.Sources {
		s.with("source", textfile.Printable(source.Name)).flag("muster_source_readable", source.Error == "", "0 if a source of facts cannot be read, which holds its keys.")
	}
}

func (s scrape) keys(p *plan.Plan) {
	if p == nil {
		p = &plan.Plan{}
	}
	s.gauge("muster_keys_owned", float64(p.Owned()), "Keys in this agent's ownership record.")
	s.gauge("muster_keys_pending", float64(len(p.Changes)), "Changes that the last pass left to make. With --dry-run, those that it would make.")
	skipped := map[plan.Op]float64{}
	for _, c := range p.Skipped {
		skipped[c.Op]++
	}
	for _, op := range []plan.Op{plan.Held, plan.Refused, plan.Conflict, plan.Contested, plan.Foreign} {
		s.with("reason", string(op)).gauge("muster_keys_skipped", skipped[op], "Wanted keys that are not written, by reason: held, refused, conflict, contested or foreign.")
	}
}

func (s scrape) limits(d rules.Decision) {
	s.gauge("muster_rollout_waiting", float64(len(d.Rollout.Waiting)), "Changes that are held until an edit lands on this Node.")
	for _, reason := range []rollout.Reason{rollout.ItsTurn, rollout.Trial, rollout.Approval, rollout.Halted, rollout.Resume, rollout.Access} {
		s.with("reason", string(reason)).flag("muster_rollout_waits_for", d.Rollout.For == reason, "1 for what an edit waits for on this Node: turn, trial, approval, halted, resume or access.")
	}
	s.flag("muster_rollout_slot_held", d.Rollout.Slot != "", "1 while this Node holds a rollout slot.")
	s.flag("muster_rollout_halting", d.Rollout.Halting, "1 while this Node halts an edit, because it is not Ready or fails a check since taking it.")
	s.gauge("muster_pause_remaining_seconds", remaining(d.Orders.Pause), "Time until a pause ends: 0 if there is none, and +Inf if it has no end.")
	s.gauge("muster_annotations_malformed", float64(len(d.Orders.Malformed)), "Pause, silence and clear annotations that are ignored because they cannot be read.")
	waiting := map[string]float64{}
	for _, c := range d.Capped {
		count := waiting[c.Budget.Name]
		if c.Waiting {
			count++
		}
		waiting[c.Budget.Name] = count
	}
	for name, count := range waiting {
		s.with("budget", name).gauge("muster_budget_taints_waiting", count, "Taints of checks and rules that a full budget keeps off.")
	}
}

func remaining(order *orders.Order) float64 {
	switch {
	case order == nil:
		return 0
	case order.Until.IsZero():
		return math.Inf(1)
	}
	return max(time.Until(order.Until).Seconds(), 0)
}

func (s scrape) check(c config.Check, status health.Status, result check.Result) {
	for _, state := range []check.State{check.Undecided, check.Passing, check.Failing, check.Unknown} {
		s.with("state", string(state)).flag("muster_check_state", status.State == state, "1 for a check's current state: undecided, passing, failing or unknown. A check that does not apply has no series.")
	}
	s.gauge("muster_check_duration_seconds", result.Duration.Seconds(), "How long a check's latest run took.")
	s.counter("muster_check_transitions_total", int64(result.Transitions), "Changes of a check's state.")
	s.flag("muster_check_on_trial", status.Trial, "1 while a check's keys are held because its edit has not landed.")
	s.flag("muster_check_flapping", status.Flapping, "1 while a check is kept failing because its verdict keeps changing.")
	if status.Gate != "" {
		s.flag("muster_gate_closed", status.Gate == plan.GateClosed, "1 while a gate keeps its taint on.")
	}
	if status.Budget != "" {
		s.flag("muster_budget_slot_held", status.Slot != "", "1 while a check holds a slot of its budget.")
		s.flag("muster_budget_waiting", status.Waiting, "1 while a failing check has no taint because it has no slot of its budget.")
	}
	if c.Until != (config.Until{}) {
		s.flag("muster_check_latched", status.Until != "", "1 while a check is kept failing by its until.")
	}
	if status.Silence != nil {
		s.gauge("muster_check_silence_remaining_seconds", remaining(status.Silence), "Time until a check's silence ends. There is no series without one.")
	}
	if c.ReadsLog {
		s.counter("muster_check_matches_total", result.Total, "Log lines that a check has matched since the agent started, those read again included.")
		s.counter("muster_check_log_lost_total", result.Lost, "Records of a check's log that were lost before they could be read.")
	}
}

// problems adds up the imported checks, several of which may share a reason. Its
// series have node-problem-detector's names, so that alerts on those go on working.
func (m *metrics) problems(s scrape, world rules.World, d rules.Decision) {
	type cause struct{ condition, reason string }
	counts, causes := map[string]int64{}, map[cause]bool{}
	m.mu.Lock()
	for i, c := range world.Config.Checks {
		if c.Monitor == "" || d.Checks[i].State == health.NotApplicable {
			continue
		}
		reason := strings.ToValidUTF8(c.Reason, "")
		if c.Event {
			counts[reason] += world.Results[c.Name].Total
			continue
		}
		counts[reason] += m.raised[c.Name]
		decides := d.Desired.Keys[plan.Key{Kind: plan.Condition, Name: c.Condition}].Source == health.Source(c.Name)
		key := cause{c.Condition, reason}
		causes[key] = causes[key] || decides && d.Checks[i].State == check.Failing
	}
	m.mu.Unlock()
	for reason, count := range counts {
		s.with("reason", reason).counter("problem_counter", count, "Problems found by the checks from npdPlugins, by reason.")
	}
	for key, current := range causes {
		s.with("type", key.condition).with("reason", key.reason).flag("problem_gauge", current, "1 while a condition from npdPlugins is true for this reason.")
	}
}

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
