// Package preview runs the agent's own decision over a fleet's reports, with a
// config that the fleet does not have yet. It runs no probe and writes nothing.
package preview

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/cluster/report"
	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/decide/rollout"
	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/internal/model/caps"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/internal/parse/configfile"
	"github.com/muster/muster/internal/parse/inventory"
	"github.com/muster/muster/internal/parse/mesos"
	"github.com/muster/muster/pkg/plan"
)

// A Proposal is what the agents of one instance would be given.
type Proposal struct {
	// Config was loaded from Path, with no flag that sets a key.
	Config *config.Config
	Path   string
	// Inventory is nil if the config has none, or it cannot be read here.
	Inventory *inventory.Table
	Instance  string

	// The sources that Config reads, and those of them that it makes labels of
	// wholesale. No flag changes either.
	read, published map[string]bool
}

// Run previews the proposal on every host.
func (p Proposal) Run(hosts fleet.Snapshot) (*Result, error) {
	demand := p.Config.Demand()
	p.read = demand.Sources()
	p.published = facts.Demand{Facts: p.Config.Publish, Features: demand.Features}.Sources()
	tally := tally{total: Result{Taken: hosts.Taken}, groups: Groups{}, limits: map[caps.Need]int{}}
	err := hosts.Each(func(host fleet.Host) { tally.add(host.Node.Name, p.on(host, hosts.Taken)) })
	return tally.result(), err
}

// An effect is what the proposal would do to one Node.
type effect struct {
	// unreported is set if there is no fresh report to go by.
	unreported, paused bool
	// doubtful is set if what cannot be told may be harm.
	doubtful bool
	changes  []plan.Change
	forecast rollout.Forecast
	limits   []caps.Need
}

func (p Proposal) on(host fleet.Host, now time.Time) effect {
	i := slices.IndexFunc(host.Reports, func(r *report.Stored) bool { return r != nil && r.Instance == p.Instance && !r.Stale(now) })
	if i < 0 {
		return effect{unreported: true}
	}
	reported := host.Reports[i]
	world, err := p.world(host.Node, reported, now)
	if err != nil {
		return effect{changes: []plan.Change{wholeNode(err)}, doubtful: true}
	}
	decision := rules.Decide(world)
	planned := plan.Compute(world.Node, decision.Desired, now)

	e := effect{paused: orders.Read(host.Node, now).Pause != nil, forecast: decision.Forecast, limits: decision.Limits}
	// An edit's own changes come first, since they have one that no plan does: a Ready that comes back.
	shown := map[plan.Key]bool{}
	for _, c := range slices.Concat(e.forecast.Changes, planned.Changes, planned.Skipped) {
		if c.Op == plan.Held {
			c = e.inDoubt(c, world)
		}
		ofEdit := slices.ContainsFunc(e.forecast.Changes, func(other plan.Change) bool { return other.Key == c.Key && c.Kind == plan.Taint })
		written := !c.KubeletOwned() || reported.Standalone
		if !shown[c.Key] && written && worthShowing(c) && (underBudget(&c, decision.Capped, reported.Capped) || ofEdit) {
			shown[c.Key], e.changes = true, append(e.changes, c)
		}
	}
	if limit := e.forecast.Loosens; limit != "" {
		e.changes = append(e.changes, plan.Change{Op: Loosened, Key: plan.Key{Kind: Limit, Name: limit}})
	}
	for _, source := range p.unreportedSources(world) {
		e.changes = append(e.changes, plan.Change{Op: plan.Held, Key: plan.Key{Kind: Source, Name: source}, Why: "its labels were not reported"})
	}
	e.changes = append(e.changes, orphans(world.Node, &decision.Desired)...)
	return e
}

// inDoubt weighs a key about which nothing can be said, and returns its row. All the keys of one check share one.
func (e *effect) inDoubt(c plan.Change, w rules.World) plan.Change {
	if name, ofCheck := health.CheckOf(c.Source); ofCheck {
		e.doubtful = true
		return plan.Change{Op: plan.Held, Key: plan.Key{Kind: Check, Name: name}, Why: c.Why}
	}
	_, there := c.Value(w.Node)
	e.doubtful = e.doubtful || there || c.Kind == plan.Taint || c.Kind == plan.Label && rules.KubernetesActsOn(c.Name)
	if health.Evicts(c.Key) && !there {
		uncapped := func(entry config.Entry) bool {
			return entry.Key == c.Key && (entry.Budget == nil || entry.Budget.Unlimited())
		}
		e.forecast.Evicts = e.forecast.Evicts || slices.ContainsFunc(w.Config.Rules, func(r config.Rule) bool { return slices.ContainsFunc(r.Entries, uncapped) })
	}
	return c
}

var errUnknowable = errors.New("its report is not whole")

func wholeNode(err error) plan.Change {
	c := plan.Change{Op: plan.Refused, Key: plan.Key{Kind: Agent, Name: "config"}, Why: "with this agent's flags: " + err.Error()}
	if errors.Is(err, errUnknowable) {
		c.Op, c.Why = plan.Held, err.Error()
	}
	return c
}

// world returns the World that the agent would have once it had the proposal.
func (p Proposal) world(node *corev1.Node, reported *report.Stored, now time.Time) (rules.World, error) {
	set, err := reported.Facts.Set()
	if err != nil || set == nil || reported.Flags == nil {
		return rules.World{}, errUnknowable
	}
	// A report is another machine's word, so it may not name a file to read on this one.
	if _, inFile := mesos.Path(reported.Flags.Resources); inFile {
		return rules.World{}, errUnknowable
	}
	c, err := configfile.WithFlags(p.Config, *reported.Flags)
	if err != nil {
		return rules.World{}, err
	}
	for _, name := range set.Unreported(p.read) {
		if _, there := set[name]; !there {
			set[name] = facts.Source{Name: name, Partial: true}
		}
	}
	today := set[facts.Inventory]
	switch {
	case p.Inventory != nil:
		set[facts.Inventory] = p.Inventory.Source(node.Name)
	case c.Inventory.Path != "":
		set[facts.Inventory] = facts.Source{Name: facts.Inventory, Err: fmt.Errorf("%s cannot be read here", c.Inventory.Path)}
	}
	if c.FeatureFiles == "" || !p.sameFeatureFiles(reported.FeatureFiles) {
		for _, file := range set.Features() {
			delete(set, file.Name)
		}
		if c.FeatureFiles != "" {
			set[facts.Feature] = facts.Source{Name: facts.Feature, Skipped: true}
		}
	}

	verdicts := results(c.Checks, reported.Checks)
	for _, c := range c.Checks {
		changed := func(name string) bool { return today.Facts[name].Value != set[facts.Inventory].Facts[name].Value }
		if slices.ContainsFunc(c.Arguments, func(a expr.Template) bool { return slices.ContainsFunc(a.Facts(), changed) }) {
			verdicts[c.Name] = check.Result{State: check.Undecided, Message: "its probe has not run there with these arguments"}
		}
	}

	// A pause only puts a change off.
	unpaused := *node
	unpaused.Annotations = maps.Clone(node.Annotations)
	delete(unpaused.Annotations, orders.PauseAnnotation)
	return rules.World{
		Config: c, Version: reported.Version, Now: now, Facts: set, Results: verdicts, Node: &unpaused, Unlimited: true,
	}, nil
}

// sameFeatureFiles allows for a relative path, which starts elsewhere on the machine than here.
func (p Proposal) sameFeatureFiles(reported string) bool {
	relative, err := filepath.Rel(filepath.Dir(p.Path), p.Config.FeatureFiles)
	return reported == p.Config.FeatureFiles || err == nil && filepath.IsLocal(relative) && strings.HasSuffix("/"+reported, "/"+relative)
}

// results gives each check the verdict of a reported one that is judged in the same way.
func results(checks []config.Check, reported []health.Status) map[string]check.Result {
	all := make(map[string]check.Result, len(checks))
	for _, c := range checks {
		all[c.Name] = check.Result{State: check.Undecided, Message: "its probe has not run there"}
		for _, s := range reported {
			switch {
			case s.Probe != c.ProbeID || s.OutOfScope():
			case s.Judged != "" && s.Judged != c.Judged():
				all[c.Name] = check.Result{State: check.Undecided, Message: "its probe has not run there with these settings"}
			case s.Until != "":
				all[c.Name] = check.Result{State: check.Undecided, Message: "its until hides what its probe says now"}
			default:
				all[c.Name] = check.Result{State: s.State, Message: s.Message, HasPassed: s.State == check.Passing, Changed: s.Since}
			}
		}
	}
	return all
}

// worthShowing leaves out bookkeeping, a condition's new wording, and what a
// standalone agent writes in place of a kubelet whatever its config is.
func worthShowing(c plan.Change) bool {
	reworded := c.Op == plan.Update && c.From == c.To
	return c.Op != plan.Release && c.Op != plan.Foreign && !reworded && c.Source != "standalone"
}

// underBudget notes the budget of a new taint. It reports false for a taint that
// is waiting for that same budget today, which is no doing of the proposal's.
func underBudget(c *plan.Change, proposed, today []health.Capped) bool {
	i := slices.IndexFunc(proposed, func(capped health.Capped) bool { return capped.Taint == c.Name })
	if c.Kind != plan.Taint || c.Op != plan.Add || i < 0 {
		return true
	}
	b := proposed[i].Budget
	c.Why += fmt.Sprintf("; budget %s allows %s", b.Name, b.Cap())
	return !slices.Contains(today, health.Capped{Taint: c.Name, Budget: b, Waiting: true})
}

// unreportedSources returns those that could give labels which nothing else
// would show to be in doubt, since they are not on the Node yet.
func (p Proposal) unreportedSources(w rules.World) []string {
	names := w.Facts.Unreported(p.published)
	if w.Facts[facts.Feature].Skipped {
		names = append(names, facts.Feature)
	}
	return names
}

// orphans returns the keys that takeOver covers and that nothing would maintain.
func orphans(node *corev1.Node, desired *plan.Desired) (found []plan.Change) {
	if len(desired.TakeOver) == 0 {
		return nil
	}
	owned := fleet.Owners(node)
	for key, value := range fleet.Keys(node) {
		_, ours := owned[key]
		ours = ours || key.Kind == plan.Annotation && strings.Contains(key.Name, "muster.internal/")
		want, mentioned := desired.Keys[key]
		maintained := ours || mentioned && want.State != plan.Absent || key.KubeletOwned() || key.Validate(value) != nil
		if !maintained && desired.TakesOver(key) {
			found = append(found, plan.Change{Op: Orphaned, Key: key, From: value, Why: "takeOver covers it, and nothing here sets it"})
		}
	}
	return found
}
