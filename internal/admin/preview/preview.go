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
	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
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
	var tally tally
	err := hosts.Each(func(host fleet.Host) { tally.add(host.Node.Name, p.on(host, hosts.Taken)) })
	return tally.result(), err
}

// An effect is what the proposal would do to one Node.
type effect struct {
	// unreported is set if there is no fresh report to go by.
	unreported, paused bool
	changes            []plan.Change
}

func (p Proposal) on(host fleet.Host, now time.Time) effect {
	i := slices.IndexFunc(host.Reports, func(r *report.Stored) bool { return r != nil && r.Instance == p.Instance && !r.Stale(now) })
	if i < 0 {
		return effect{unreported: true}
	}
	reported := host.Reports[i]
	world, err := p.world(host.Node, reported, now)
	if err != nil {
		return effect{changes: []plan.Change{wholeNode(err)}}
	}
	decision := rules.Decide(world)
	planned := plan.Compute(world.Node, decision.Desired, now)

	e := effect{paused: orders.Read(host.Node, now).Pause != nil}
	e.changes = make([]plan.Change, 0, len(planned.Changes)+len(planned.Skipped))
	for _, c := range append(planned.Changes, planned.Skipped...) {
		if worthShowing(c) && underBudget(&c, decision.Capped, reported.Capped) {
			e.changes = append(e.changes, c)
		}
	}
	for _, source := range p.unreportedSources(world) {
		e.changes = append(e.changes, plan.Change{Op: plan.Held, Key: plan.Key{Kind: Source, Name: source}, Why: "its labels were not reported"})
	}
	e.changes = append(e.changes, orphans(world.Node, &decision.Desired)...)
	return e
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

	// A pause only puts a change off.
	unpaused := *node
	unpaused.Annotations = maps.Clone(node.Annotations)
	delete(unpaused.Annotations, orders.PauseAnnotation)
	return rules.World{
		Config: c, Version: reported.Version, Now: now, Facts: set, Results: results(c.Checks, reported.Checks), Node: &unpaused, Unlimited: true,
	}, nil
}

// sameFeatureFiles allows for a relative path, which starts elsewhere on the machine than here.
func (p Proposal) sameFeatureFiles(reported string) bool {
	relative, err := filepath.Rel(filepath.Dir(p.Path), p.Config.FeatureFiles)
	return reported == p.Config.FeatureFiles || err == nil && filepath.IsLocal(relative) && strings.HasSuffix("/"+reported, "/"+relative)
}

// results gives each check the verdict of a reported one with the same probe.
func results(checks []config.Check, reported []health.Status) map[string]check.Result {
	all := make(map[string]check.Result, len(checks))
	for _, c := range checks {
		all[c.Name] = check.Result{State: check.Undecided, Message: "its probe has not run there"}
		for _, s := range reported {
			switch {
			case s.Probe != c.ProbeID || s.State == health.NotApplicable:
			case s.Name != c.Name && (s.Until != "" || c.ReadsLog):
				// A latch, and what has been cleared, go with the check's name.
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
	owned := map[plan.Key]string{}
	for _, instance := range plan.Instances(node) {
		record, _ := plan.ReadRecord(node, instance) // one that cannot be read lists nothing
		maps.Copy(owned, record.Keys)
	}
	for _, key := range keysOn(node) {
		_, ours := owned[key]
		want, mentioned := desired.Keys[key]
		maintained := ours || mentioned && want.State != plan.Absent || key.KubeletOwned() || key.Validate(valueOf(key, node)) != nil
		if !maintained && desired.TakesOver(key) {
			found = append(found, plan.Change{Op: Orphaned, Key: key, From: valueOf(key, node), Why: "takeOver covers it, and nothing here sets it"})
		}
	}
	return found
}

func valueOf(key plan.Key, node *corev1.Node) string {
	value, _ := key.Value(node)
	return value
}

func keysOn(node *corev1.Node) (keys []plan.Key) {
	for name := range node.Labels {
		keys = append(keys, plan.Key{Kind: plan.Label, Name: name})
	}
	for name := range node.Annotations {
		if !strings.Contains(name, "muster.internal/") {
			keys = append(keys, plan.Key{Kind: plan.Annotation, Name: name})
		}
	}
	for _, t := range node.Spec.Taints {
		keys = append(keys, plan.TaintKey(t))
	}
	for _, c := range node.Status.Conditions {
		keys = append(keys, plan.Key{Kind: plan.Condition, Name: string(c.Type)})
	}
	for name := range node.Status.Capacity {
		keys = append(keys, plan.Key{Kind: plan.Resource, Name: string(name)})
	}
	return keys
}
