package agent

import (
	"math"
	"runtime"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/decide/rollout"
	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/internal/parse/textfile"
	"github.com/muster/muster/pkg/plan"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("muster_"+name, help, labels, nil)
}

var (
	buildInfo    = describe("build_info", "Always 1, with the version in its labels.", "version", "goversion")
	modeInfo     = describe("mode", "1 for the current mode: standalone, or kubelet when beside one.", "mode")
	registered   = describe("registered", "1 if the Node exists.")
	lastSuccess  = describe("last_success_timestamp_seconds", "When a pass last succeeded, or 0. One runs at least every minute.")
	ownedKeys    = describe("keys_owned", "Keys in this agent's ownership record.")
	skippedKeys  = describe("keys_skipped", "Wanted keys that are not written, by reason: held, refused, conflict, contested or foreign.", "reason")
	recordUsable = describe("record_usable", "0 if the ownership record is corrupt, too large or from a newer muster.")
	configInfo   = describe("config_info", "Always 1, with the hash of the config in use.", "hash")
	configStale  = describe("config_stale", "1 if the config on disk is broken, so that the last good one is in use.")
	sourceUp     = describe("source_readable", "0 if a source of facts cannot be read, which holds its keys.", "source")

	checkState       = describe("check_state", "1 for a check's current state: undecided, passing, failing or unknown. A check that does not apply has no series.", "check", "state")
	checkDuration    = describe("check_duration_seconds", "How long a check's latest run took.", "check")
	checkTransitions = describe("check_transitions_total", "Changes of a check's state.", "check")
	gateClosed       = describe("gate_closed", "1 while a gate keeps its taint on.", "check")
	slotHeld         = describe("budget_slot_held", "1 while a check holds a slot of its budget.", "check")
	slotWaiting      = describe("budget_waiting", "1 while a failing check has no taint because it has no slot of its budget.", "check")

	checkFlapping = describe("check_flapping", "1 while a check is kept failing because its verdict keeps changing.", "check")
	checkLatched  = describe("check_latched", "1 while a check is kept failing by its until.", "check")
	checkMatches  = describe("check_matches_total", "Log lines that a check has matched since the agent started, those read again included.", "check")
	logLost       = describe("check_log_lost_total", "Records of a check's log that were lost before they could be read.", "check")
	silenceLeft   = describe("check_silence_remaining_seconds", "Time until a check's silence ends. There is no series without one.", "check")

	taintsWaiting   = describe("budget_taints_waiting", "Taints of checks and rules that a full budget keeps off.", "budget")
	rolloutWaiting  = describe("rollout_waiting", "Changes that are held until an edit lands on this Node.")
	rolloutWaitsFor = describe("rollout_waits_for", "1 for what an edit waits for on this Node: turn, trial, approval, halted, resume or access.", "reason")
	checkOnTrial    = describe("check_on_trial", "1 while a check's keys are held because its edit has not landed.", "check")
	rolloutSlot     = describe("rollout_slot_held", "1 while this Node holds a rollout slot.")
	rolloutHalting  = describe("rollout_halting", "1 while this Node halts an edit, because it is not Ready or fails a check since taking it.")
	pauseLeft       = describe("pause_remaining_seconds", "Time until a pause ends: 0 if there is none, and +Inf if it has no end.")
	ordersMalformed = describe("annotations_malformed", "Pause, silence and clear annotations that are ignored because they cannot be read.")
	configWarnings  = describe("config_warnings", "Warnings about the config in use.")
	pendingKeys     = describe("keys_pending", "Changes that the last pass left to make. With --dry-run, those that it would make.")

	// These two have node-problem-detector's names, so that its alerts go on working.
	problemCounter = prometheus.NewDesc("problem_counter", "Problems found by the checks from npdPlugins, by reason.", []string{"reason"}, nil)
	problemGauge   = prometheus.NewDesc("problem_gauge", "1 while a condition from npdPlugins is true for this reason.", []string{"type", "reason"}, nil)

	credentialLeft = describe("credential_remaining_seconds", "Time until an enrolled host's stored token expires.")
	credentialLife = describe("credential_lifetime_seconds", "The whole life of that token. It is renewed after a third of it.")
)

// Describe sends nothing: which series exist depends on the config.
func (m *metrics) Describe(chan<- *prometheus.Desc) {}

// A scrape takes the series of one answer to /metrics.
type scrape chan<- prometheus.Metric

func (s scrape) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func (s scrape) flag(desc *prometheus.Desc, on bool, labels ...string) {
	value := 0.0
	if on {
		value = 1
	}
	s.gauge(desc, value, labels...)
}

func (s scrape) counter(desc *prometheus.Desc, value int64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), labels...)
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	s, snapshot := scrape(out), m.agent.snapshot.Load()
	world := m.agent.lastWorld(snapshot)
	decision := rules.Decide(world)
	s.agent(m.agent.status(snapshot, decision))
	s.keys(m.agent.outcome.Load().Plan)
	s.limits(decision)
	s.gauge(configWarnings, float64(len(snapshot.Config.Warnings)))
	for i, c := range snapshot.Config.Checks {
		if decision.Checks[i].State != health.NotApplicable {
			s.check(c, decision.Checks[i], world.Results[c.Name])
		}
	}
	s.faults(world.Node, decision)
	m.problems(s, world, decision)
	if credential := m.agent.credential; credential != nil {
		expires, lifetime := credential.Validity()
		s.gauge(credentialLeft, time.Until(expires).Seconds())
		s.gauge(credentialLife, lifetime.Seconds())
	}
}

func (s scrape) agent(status Status) {
	s.gauge(buildInfo, 1, status.Version, runtime.Version())
	s.gauge(configInfo, 1, status.ConfigHash)
	s.gauge(lastSuccess, float64(max(status.LastSuccess.Unix(), 0)))
	s.flag(registered, status.Registered)
	s.flag(configStale, status.ConfigError != "")
	s.flag(recordUsable, status.RecordError == "")
	for _, mode := range []Mode{Standalone, BesideKubelet} {
		s.flag(modeInfo, status.Mode == mode, string(mode))
	}
	for _, source := range status.Sources {
		s.flag(sourceUp, source.Error == "", textfile.Printable(source.Name))
	}
}

func (s scrape) keys(p *plan.Plan) {
	if p == nil {
		p = &plan.Plan{}
	}
	s.gauge(ownedKeys, float64(p.Owned()))
	s.gauge(pendingKeys, float64(len(p.Changes)))
	skipped := map[plan.Op]float64{}
	for _, c := range p.Skipped {
		skipped[c.Op]++
	}
	for _, op := range []plan.Op{plan.Held, plan.Refused, plan.Conflict, plan.Contested, plan.Foreign} {
		s.gauge(skippedKeys, skipped[op], string(op))
	}
}

func (s scrape) limits(d rules.Decision) {
	s.gauge(rolloutWaiting, float64(len(d.Rollout.Waiting)))
	for _, reason := range []rollout.Reason{rollout.ItsTurn, rollout.Trial, rollout.Approval, rollout.Halted, rollout.Resume, rollout.Access} {
		s.flag(rolloutWaitsFor, d.Rollout.For == reason, string(reason))
	}
	s.flag(rolloutSlot, d.Rollout.Slot != "")
	s.flag(rolloutHalting, d.Rollout.Halting)
	s.gauge(pauseLeft, remaining(d.Orders.Pause))
	s.gauge(ordersMalformed, float64(len(d.Orders.Malformed)))
	waiting := map[string]float64{}
	for _, c := range d.Capped {
		count := waiting[c.Budget.Name]
		if c.Waiting {
			count++
		}
		waiting[c.Budget.Name] = count
	}
	for name, count := range waiting {
		s.gauge(taintsWaiting, count, name)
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
		s.flag(checkState, status.State == state, c.Name, string(state))
	}
	s.gauge(checkDuration, result.Duration.Seconds(), c.Name)
	s.counter(checkTransitions, int64(result.Transitions), c.Name)
	s.flag(checkOnTrial, status.Trial, c.Name)
	s.flag(checkFlapping, status.Flapping, c.Name)
	if status.Gate != "" {
		s.flag(gateClosed, status.Gate == plan.GateClosed, c.Name)
	}
	if status.Budget != "" {
		s.flag(slotHeld, status.Slot != "", c.Name)
		s.flag(slotWaiting, status.Waiting, c.Name)
	}
	if c.Until != (config.Until{}) {
		s.flag(checkLatched, status.Until != "", c.Name)
	}
	if status.Silence != nil {
		s.gauge(silenceLeft, remaining(status.Silence), c.Name)
	}
	if c.ReadsLog {
		s.counter(checkMatches, result.Total, c.Name)
		s.counter(logLost, result.Lost, c.Name)
	}
}

// problems adds up the imported checks, several of which may share a reason.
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
		s.counter(problemCounter, count, reason)
	}
	for key, current := range causes {
		s.flag(problemGauge, current, key.condition, key.reason)
	}
}
