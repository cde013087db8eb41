package preview_test

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/admin/preview"
	"github.com/muster/muster/internal/cluster/report"
	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/decide/rollout"
	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/internal/model/turns"
	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/test/sim"
)

// template is a config with choices in it, each written as <a|b|c>.
const template = `
rollout: {<|maxNodes: 1|maxNodes: 50%, soak: 2m|manual: true|maxNodes: 100%>}
budgets: {pool: {maxNodes: <1|2|50%|1, per: size>}}
labels: {size: "<${cpu-count}|${cpu-count}|big>"<|, a: 1|, a: 2><||, node.kubernetes.io/exclude-from-external-load-balancers: x>}
annotations: {<|note: x|note: y>}
resources: {<|example.com/d: 1|example.com/d: 2>}
rules:
  - {when: "cpu-count > <1|2|9>", labels: {many: x}, taints: ["many:<NoSchedule|PreferNoSchedule|NoExecute>"]<|, budget: pool>}
  - {when: "label-size = <1|big>", labels: {follows: x}}
  - {when: "check-fixed = false", labels: {sick: x}}
checks:
  - {name: fixed, file: /fixed<|, timeout: 1s>}
  - {name: <one|one|renamed>, file: /<a|a|b><|, timeout: 1s|, failureThreshold: 1><|, until: cleared><|, condition: One><|, taint: "one:NoSchedule"|, taint: "one:NoExecute", budget: pool><||, hosts: [n0, n1]>}
<|  - {name: two, expect: cpu-count > 1, condition: Two, taint: "two:NoSchedule", maxNodes: 100%}>
`

// generate returns two configs that differ in a few choices.
func generate(random *rand.Rand) (before, after string) {
	for rest := template; ; {
		text, choice, found := strings.Cut(rest, "<")
		if before, after = before+text, after+text; !found {
			return before, after
		}
		end := strings.Index(strings.ReplaceAll(choice, " > ", "   "), ">")
		options := strings.Split(choice[:end], "|")
		first := options[random.IntN(len(options))]
		second := first
		if random.IntN(6) == 0 {
			second = options[random.IntN(len(options))]
		}
		before, after, rest = before+first, after+second, choice[end+1:]
	}
}

// machine gives each probe a verdict that depends on all of its settings.
func machine(i int, m *sim.Machine) {
	m.SetFacts("cpu", fmt.Sprint("count=", 1+i%3))
	m.Verdict = func(c config.Check) check.State {
		if crc32.ChecksumIEEE(fmt.Append(nil, i, c.ProbeID, c.Timeout, c.FailureThreshold))%3 == 0 {
			return check.Failing
		}
		return check.Passing
	}
}

func snapshotOf(t *testing.T, f *sim.Fleet) fleet.Snapshot {
	var hosts []fleet.Host
	for _, m := range f.Machines {
		r := report.Report{Version: m.Version, Flags: &m.Config.Flags, Checks: m.Decision.Checks, Capped: m.Decision.Capped}
		stored, err := report.Parse(report.Lease(report.Subject{Node: m.Node, Config: m.Config, Facts: m.Facts, Report: r}))
		must(t, err)
		stored.Renewed = f.Now
		hosts = append(hosts, fleet.Host{Node: m.Node, Reports: []*report.Stored{stored}})
	}
	snapshot := fleetOf(hosts...)
	snapshot.Taken = f.Now
	return snapshot
}

func keysOf(m *sim.Machine) (values, sources map[plan.Key]string) {
	record, _ := plan.ReadRecord(m.Node, "")
	values = map[plan.Key]string{}
	for key := range record.Keys {
		values[key], _ = key.Value(m.Node)
	}
	return values, record.Keys
}

func TestWhatAPreviewSaysIsWhatTheAgentsThenDo(t *testing.T) {
	for seed := range uint64(300) {
		before, after := generate(rand.New(rand.NewPCG(seed, 0)))
		fail := func(format string, args ...any) {
			t.Helper()
			t.Fatalf("seed %d: %s\nbefore:%s\nafter:%s", seed, fmt.Sprintf(format, args...), before, after)
		}
		f := sim.New(t, 4, before, machine)
		result, err := preview.Proposal{Config: f.Load(after)}.Run(snapshotOf(t, f))
		must(t, err)
		had := map[*sim.Machine]map[plan.Key]string{}
		for _, m := range f.Machines {
			had[m], _ = keysOf(m)
		}

		// With the rollout paused, each Node shows what it waits for.
		f.Orders.Pause = &orders.Order{At: f.Now}
		f.Configure(after)
		approval := turns.Approval{At: f.Now, Now: true}
		for _, m := range f.Machines {
			in := func(list []string) bool { return slices.Contains(list, m.Node.Name) }
			waitsFor, unsure := m.Decision.Rollout.For, in(result.OnTrial) || in(result.Uncertain)
			switch {
			case in(result.OnApproval) && waitsFor != rollout.Approval, in(result.InTurn) && waitsFor == "":
				fail("%s waits for %q, and the preview is %+v", m.Node.Name, waitsFor, result)
			case !unsure && (waitsFor == rollout.Approval) != in(result.OnApproval), !unsure && (waitsFor == rollout.Resume) != in(result.InTurn):
				fail("%s waits for %q, and the preview is %+v", m.Node.Name, waitsFor, result)
			}
			approval.Waits = append(approval.Waits, rules.RolloutOf(m.Node, "").Wait.ID)
		}
		f.Orders = turns.Orders{Approvals: []turns.Approval{approval}}
		f.Run(2 * time.Hour)

		for _, m := range f.Machines {
			if err := compare(result, m, had[m]); err != nil {
				fail("%s: %v; the preview has %v", m.Node.Name, err, groups(result))
			}
		}
	}
}

// compare checks the preview of one Node against what has become of its keys.
func compare(result *preview.Result, m *sim.Machine, had map[plan.Key]string) error {
	has, sources := keysOf(m)
	said := map[plan.Key]preview.Group{}
	for _, g := range result.Groups {
		if slices.Contains(g.Nodes, m.Node.Name) {
			said[g.Key] = g
		}
	}
	all := maps.Clone(had)
	maps.Copy(all, has)
	for key := range said {
		all[key] = ""
	}
	for key := range all {
		old, was := had[key]
		value, is := has[key]
		g := said[key]
		name, _ := health.CheckOf(sources[key])
		byCheck := said[plan.Key{Kind: preview.Check, Name: cmp.Or(name, "one")}].Op == plan.Held || said[plan.Key{Kind: preview.Check, Name: "renamed"}].Op == plan.Held
		var op plan.Op
		switch {
		case was && !is:
			op = plan.Remove
		case is && !was:
			op = plan.Add
		case old != value:
			op = plan.Update
		}
		harm := op == plan.Remove || op == plan.Update || op == plan.Add && (key.Kind == plan.Taint || value == "False" || strings.Contains(key.Name, "exclude"))
		// A taint that was waiting for a slot may get one that the edit frees on another Node.
		gotSlot := op == plan.Add && slices.ContainsFunc(m.Decision.Capped, func(c health.Capped) bool { return c.Taint == key.Name }) && g.Op == "" && len(result.AtRisk) > 0
		switch {
		case gotSlot:
		case harm && !slices.Contains(result.AtRisk, m.Node.Name):
			return fmt.Errorf("%s %v does harm, and the Node is not counted", op, key)
		case key.Kind == preview.Limit || g.Op == plan.Held || byCheck && g.Op == "":
		case op == "" && g.Op == plan.Add && strings.Contains(g.Why, "budget"):
		case op != g.Op || is && op != "" && !g.Varies && value != g.To:
			return fmt.Errorf("%v had %q to %q, and the preview said %q to %q", key, op, value, g.Op, g.To)
		}
	}
	return nil
}

func TestEachFieldOfACheckThatMayChangeItsVerdictIsInDoubt(t *testing.T) {
	const text = "checks: [{name: a, file: /a, condition: A, taint: 'a:NoSchedule'%s}]"
	f := sim.New(t, 3, fmt.Sprintf(text, ""))
	for more, want := range map[string][]string{
		", timeout: 1s":         {"held check a= [n0 n1 n2]"},
		", failureThreshold: 1": {"held check a= [n0 n1 n2]"},
		", until: reboot":       {"held check a= [n0 n1 n2]"},
		", maxNodes: 50%":       {"loosened limit budget a= [n0 n1 n2]"},
		", reason: Other":       nil,
	} {
		result, err := preview.Proposal{Config: f.Load(fmt.Sprintf(text, more))}.Run(snapshotOf(t, f))
		must(t, err)
		if got := groups(result); !slices.Equal(got, want) || len(result.AtRisk) != 3*len(want) {
			t.Errorf("%q gives %q with %v at risk, want %q", more, got, result.AtRisk, want)
		}
	}
}

func TestAPreviewGivesEachCapInNodes(t *testing.T) {
	f := sim.New(t, 40, "")
	result, err := preview.Proposal{Config: f.Load("checks: [{name: a, file: /a, hosts: ['n1*'], taint: 'a:NoSchedule', maxNodes: 20%}]")}.Run(snapshotOf(t, f))
	must(t, err)
	if got, want := fmt.Sprint(result.Caps), "[{{a 0 20 } 2 11} {{muster.rollout 0 5 } 2 40}]"; got != want {
		t.Errorf("the caps are %s, want %s", got, want)
	}
}
