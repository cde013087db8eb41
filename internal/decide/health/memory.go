package health

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/probe"
	"github.com/muster/muster/pkg/plan"
)

// A Node keeps this many ended faults, for this long.
const (
	MaxHistory = 20
	HistoryAge = 90 * 24 * time.Hour
)

// Memory is what must outlive a restart, and has no place in the ownership
// record. It and all its parts are a stored format.
type Memory struct {
	// Boot is the boot ID when the checks were last assessed.
	Boot   string                 `json:"boot,omitempty"`
	Checks map[string]CheckMemory `json:"checks,omitempty"`
	// History has the faults that have ended, in that order.
	History []Fault `json:"history,omitempty"`
	Return  Return  `json:"return,omitzero"`
}

// CheckMemory is one check's part of [Memory].
type CheckMemory struct {
	// Probe is the check's identity, by which it is known under a new name.
	Probe string `json:"probe,omitempty"`
	// Rebooted is set from a reboot until the check has decided.
	Rebooted bool `json:"rebooted,omitempty"`
	// Fault is stored where the last release looks for a latch, so that going back to it lifts no taint.
	Fault OpenFault `json:"latch,omitzero"`
	Held  Hold      `json:"held,omitempty"`
	// Repeats has the start of each ended fault that counts towards a hold.
	Repeats []time.Time `json:"repeats,omitempty"`
	// Terms are kept while there is a fault or a hold.
	Terms Terms `json:"terms,omitzero"`

	// Replayed is the end of the last of the probe's past failures that was taken in.
	Replayed time.Time `json:"replayed,omitzero"`
	// ClearGiven is the time on the last order to clear that was obeyed.
	ClearGiven time.Time `json:"clearGiven,omitzero"`
	// Matches up to Cleared count for nothing, and those up to Announced have had
	// their Events. Both are positions in this boot's log.
	Cleared     int64     `json:"cleared,omitempty"`
	Announced   int64     `json:"announced,omitempty"`
	AnnouncedAt time.Time `json:"announcedAt,omitzero"`
	// Bookmark is where the next process reads on in a log file.
	Bookmark probe.Bookmark `json:"bookmark,omitzero"`
}

// Terms are what the config said of a check before any edit that is waiting.
type Terms struct {
	// Scope tells an edit to where the check applies from a change in the facts.
	Scope  string         `json:"scope,omitempty"`
	Taint  *corev1.Taint  `json:"taint,omitempty"`
	Budget *config.Budget `json:"budget,omitempty"`
}

// A Fault is the record of one failure of a check.
type Fault struct {
	Check   string    `json:"check,omitempty"`
	Reason  string    `json:"reason,omitempty"`
	Message string    `json:"message,omitempty"`
	Since   time.Time `json:"since"`
	Boot    string    `json:"boot,omitempty"`
	// Silenced is set if it ever was.
	Silenced bool `json:"silenced,omitempty"`

	Ended time.Time `json:"ended,omitzero"`
	How   Ending    `json:"how,omitempty"`
	// By is who gave the order that ended it.
	By string `json:"by,omitempty"`
}

// An Ending says how a fault ended.
type Ending string

// The endings.
const (
	Recovered Ending = "recovered"
	Rebooted  Ending = "rebooted"
	Cleared   Ending = "cleared"
	Returned  Ending = "returned"
	// Removed means that an edit took the check off the Node.
	Removed Ending = "removed"
)

// An OpenFault is a fault with what is needed to tell when it ends.
type OpenFault struct {
	Fault
	// Position is the newest match when it began.
	Position int64 `json:"position,omitempty"`
	// Lasts is the end of a log check's window, which a new process cannot work out.
	Lasts time.Time `json:"lasts,omitzero"`
	// Ends is set, for an until with a duration, once the cause has gone.
	Ends time.Time `json:"ends,omitzero"`
}

// Open reports whether the fault has begun and has not ended.
func (f Fault) Open() bool { return !f.Since.IsZero() && f.Ended.IsZero() }

// A Hold keeps a check's taint on after its fault has ended, until a return passes.
type Hold string

// The reasons for a hold.
const (
	HeldForRepeats Hold = "repeats"
	// HeldForProof follows an until that a return has ended, on a Node that is not out.
	HeldForProof Hold = "proof"
)

// Explain says why a check is held, given how many of its faults count.
func (h Hold) Explain(repeats int) string {
	switch {
	case h == HeldForProof:
		return "the Node has yet to pass a return"
	case repeats == 1:
		return "it has had a fault"
	}
	return fmt.Sprintf("it has had %d faults in a short time", repeats)
}

// Memories returns what each instance remembers on a Node. One that cannot be read is left out.
func Memories(node *corev1.Node) map[string]Memory {
	all := map[string]Memory{}
	for name, text := range node.Annotations {
		suffix, isMemo := strings.CutPrefix(name, plan.MemoAnnotation(""))
		instance := strings.TrimPrefix(suffix, "-")
		var m Memory
		if isMemo && name == plan.MemoAnnotation(instance) && json.Unmarshal([]byte(text), &m) == nil {
			all[instance] = m
		}
	}
	return all
}

// OpenFaults returns the faults that have not ended, by check name.
func (m Memory) OpenFaults() (open []Fault) {
	for _, name := range slices.Sorted(maps.Keys(m.Checks)) {
		if f := m.Checks[name].Fault.Fault; f.Open() {
			f.Check, f.Boot = name, cmp.Or(f.Boot, m.Boot)
			open = append(open, f)
		}
	}
	return open
}

// Held names the checks whose taints wait for a return.
func (m Memory) Held() (names []string) {
	for _, name := range slices.Sorted(maps.Keys(m.Checks)) {
		if m.Checks[name].Held != "" {
			names = append(names, name)
		}
	}
	return names
}

// lastEnded returns a check's latest fault in the history, or the zero one.
func (m Memory) lastEnded(check string) Fault {
	for _, f := range slices.Backward(m.History) {
		if f.Check == check {
			return f
		}
	}
	return Fault{}
}

// troubled reports whether the check is a reason to keep its taint on.
func (m CheckMemory) troubled() bool { return m.Fault.Open() || m.Held != "" }

// afterReboot forgets all that was about the last boot's log.
func (m CheckMemory) afterReboot() CheckMemory {
	m.Rebooted, m.Cleared, m.Announced, m.AnnouncedAt = true, 0, 0, time.Time{}
	m.Fault.Position, m.Fault.Lasts = 0, time.Time{}
	return m
}

// formerNames gives each check the name under which it is remembered, if it is.
// A probe counts for more than a name, so that two checks may swap names.
func formerNames(in Input) map[string]string {
	former, unclaimed := map[string]string{}, maps.Clone(in.Memory.Checks)
	claim := func(c Check, name string) {
		if _, there := unclaimed[name]; there && former[c.Name] == "" {
			former[c.Name] = name
			delete(unclaimed, name)
		}
	}
	for _, c := range in.Checks {
		// A latch of the last release names no probe. Nor does the little that a new name gathers on trial.
		if own := unclaimed[c.Name]; own.Probe == "" && own.troubled() || own.Probe == c.ProbeID || in.Trial[c.Name] {
			claim(c, c.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unclaimed)) {
		id := unclaimed[name].Probe
		for _, c := range in.Checks {
			if id == c.ProbeID && !in.Trial[name] && !in.Trial[c.Name] {
				claim(c, name)
			}
		}
	}
	for _, c := range in.Checks {
		claim(c, c.Name) // its probe has changed
	}
	return former
}

// remember puts a check's memory in the assessment's, as small as it can be.
func (a *Assessment) remember(v *verdict) {
	m := &v.memory
	if !v.trial {
		m.Probe, m.Terms = "", Terms{}
		if m.troubled() {
			m.Terms = Terms{Scope: v.ScopeID, Taint: v.Taint, Budget: v.Budget}
		}
		if m.Held == "" && !m.Fault.Open() {
			m.Repeats = recent(m.Repeats, a.in.Now, v.Repeat.Within)
		}
		if m.troubled() || len(m.Repeats) > 0 || m.Cleared > 0 || m.Announced > 0 || !m.Replayed.IsZero() || !m.Bookmark.At.IsZero() {
			m.Probe = v.ProbeID
		}
	}
	switch {
	case m.Fault.Open():
	case m.Held == "" || m.Terms.Taint == nil:
		m.Fault = OpenFault{}
	case m.Fault.Since.IsZero():
		// The last release knows no holds, and takes this for a latch.
		now := stored(a.in.Now)
		m.Fault.Fault = Fault{Since: now, Ended: now, Message: "held after its fault had ended"}
	}
	if reflect.ValueOf(*m).IsZero() {
		return
	}
	if a.Memory.Checks == nil {
		a.Memory.Checks = map[string]CheckMemory{}
	}
	a.Memory.Checks[v.Name] = *m
}

// recent returns those of times that are within a window before end, or nil.
func recent(times []time.Time, end time.Time, window time.Duration) (kept []time.Time) {
	for _, t := range times {
		if window > 0 && end.Sub(t) <= window {
			kept = append(kept, t)
		}
	}
	return kept
}

func (m *Memory) trimHistory(now time.Time) {
	m.History = slices.DeleteFunc(m.History, func(f Fault) bool { return now.Sub(f.Ended) > HistoryAge })
	m.History = m.History[max(len(m.History)-MaxHistory, 0):]
}

// stored returns t as it will read back from JSON.
func stored(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }

func later(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
