package rules

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/internal/model/probe"
)

// maxStoredNotes leaves most of a Node's 256 KiB of annotations to others.
const maxStoredNotes = 4 * probe.MaxNotes

// pasts are what probes remember, by check.
type pasts struct {
	// current is for the probes. One that has none here must wait.
	current map[string]probe.Past
	// stored is for the memo, and orphans are those in it that no configured check has.
	stored, orphans map[string]probe.Past
}

// recall works out each probe's past. A running probe has the latest, so a Node
// that is made again gets it back; otherwise the memo has. A result that went by
// a past which no longer holds is taken out of checks.
func (e *evaluation) recall(checks []health.Check, stored map[string]probe.Past, clears map[string]orders.Order) pasts {
	p := pasts{current: map[string]probe.Past{}, stored: map[string]probe.Past{}, orphans: maps.Clone(stored)}
	room := maxStoredNotes
	for i := range checks {
		c := &checks[i]
		if !probe.TakesNotes(c.Probe) || c.OnReturn || e.Unseen {
			continue
		}
		past, ready := e.update(latestPast(c, stored), c, clears[c.Name])
		if ready {
			p.current[c.Name] = past
		}
		ran := c.Result.Past
		passedUnaware := ran == nil && past.Notes != "" && !probe.HasPast(c.Probe) && c.Result.State != check.Failing
		if passedUnaware || ran != nil && ran.Era != past.Era {
			c.Result = check.Result{State: check.Undecided, HasPassed: c.Result.HasPassed}
		}
		delete(p.orphans, c.Name)
		if past.Notes != "" && len(past.Notes) <= room {
			p.stored[c.Name] = past
			room -= len(past.Notes)
		}
	}
	return p
}

// latestPast goes by the check's name, so that a changed setting forgets
// nothing, and then by its probe, so that a new name forgets nothing.
func latestPast(c *health.Check, stored map[string]probe.Past) probe.Past {
	if c.Result.Past != nil {
		return *c.Result.Past
	}
	if past, ok := stored[c.Name]; ok {
		return past
	}
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		if stored[name].ID == c.ProbeID {
			return stored[name]
		}
	}
	return probe.Past{}
}

// update makes a past fit this check, this machine and the last order to clear.
// It is not ready while it may be another machine's.
//
// The firmware's UUID tells machines apart best: the machine ID changes with a
// reinstall, or at each boot of a host with no disk. But only root can read the
// UUID, so it is known only once a kubelet has reported in this boot.
func (e *evaluation) update(past probe.Past, c *health.Check, order orders.Order) (_ probe.Past, ready bool) {
	machineID, uuid := e.Facts.Value("host-machine_id"), ""
	info := e.Node.Status.NodeInfo
	reported := info.BootID == "" || info.BootID == e.Facts.Value("host-boot_id")
	if reported {
		uuid = info.SystemUUID
	}
	replaced := machineID != "" && past.MachineID != "" && machineID != past.MachineID
	switch {
	case past.SystemUUID != "" && uuid != "":
		replaced = uuid != past.SystemUUID
	case past.SystemUUID != "" && replaced && !reported:
		return past, false
	}

	if replaced || past.Kind != c.Probe.Kind() {
		past = probe.Past{Kind: c.Probe.Kind(), Cleared: order.At, Era: past.Era + 1}
	}
	if !order.At.IsZero() && !order.At.Equal(past.Cleared) {
		past.Cleared, past.Accept = order.At, true
		past.Era++
	}
	past.ID, past.MachineID, past.SystemUUID = c.ProbeID, cmp.Or(machineID, past.MachineID), cmp.Or(uuid, past.SystemUUID)
	return past, true
}

// toStore adds the pasts of checks that an edit is waiting to remove or replace,
// since the edit may yet be taken back.
func (p pasts) toStore(a *health.Assessment) map[string]probe.Past {
	for name, past := range p.orphans {
		if a.OnTrial(name) {
			p.stored[name] = past
		}
	}
	return p.stored
}

// give hands each probe its past.
func (p pasts) give(probes []check.Spec) {
	for i := range probes {
		if past, ok := p.current[probes[i].Name]; ok {
			probes[i].Past = &past
		}
	}
}
