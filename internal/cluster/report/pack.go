package report

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/sorting"
	"github.com/muster/muster/pkg/plan"
)

const (
	// maxAccount leaves the facts at least half of a report.
	maxAccount = MaxSize / 2
	// maxUnpacked keeps one agent's report from filling an operator's memory.
	maxUnpacked = 4 << 20
	maxText     = 256
	// MaxKeys is more keys than a report ever has room for.
	MaxKeys = 500
)

// Facts are a report's facts. They stay encoded until they are wanted, since a
// fleet's would not fit in memory together.
type Facts struct {
	packed string // gzipped JSON, in base64
	plain  json.RawMessage
}

// Set decodes the facts.
func (f Facts) Set() (facts.Set, error) {
	text, err := f.json()
	if err != nil {
		return nil, err
	}
	var set facts.Set
	err = set.UnmarshalJSON(text)
	return set, err
}

func (f Facts) json() ([]byte, error) {
	if f.plain != nil {
		return f.plain, nil
	}
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(f.packed)))
	if err != nil {
		return nil, fmt.Errorf("read the reported facts: %w", err)
	}
	return io.ReadAll(io.LimitReader(unzipped, maxUnpacked))
}

// MarshalJSON writes the facts for people and programs to read, or null if they are damaged.
func (f Facts) MarshalJSON() ([]byte, error) {
	if text, err := f.json(); err == nil && json.Valid(text) {
		return text, nil
	}
	return []byte("null"), nil
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (f *Facts) UnmarshalJSON(text []byte) error {
	*f = Facts{}
	if string(text) != "null" {
		f.plain = bytes.Clone(text)
	}
	return nil
}

// packFacts encodes as much of set as fits in room. A source that does not fit
// gives only what the config reads, or failing that nothing. A preview is in
// doubt about whatever is left out.
func packFacts(set facts.Set, demand facts.Demand, room int) string {
	set = set.ForReport(demand)
	p := factPacker{room: room, zip: gzip.NewWriter(nil)}
	if p.add(set) {
		return p.packed
	}

	// Feature files override one another, so it is all of them or none.
	groups, left := map[string]facts.Set{}, facts.Set{}
	for name, source := range set {
		group, _, _ := strings.Cut(name, "/")
		if groups[group] == nil {
			groups[group], left[group] = facts.Set{}, facts.Source{Name: group, Partial: true}
		}
		groups[group][name] = source
	}
	p.add(left)

	sizes := map[string]int{}
	for name, group := range groups {
		sizes[name] = len(p.encode(group))
	}
	smallestFirst := slices.Sorted(maps.Keys(groups))
	sorting.Sort(smallestFirst, func(a, b string) int { return sizes[a] - sizes[b] })
	needed := demand.Sources()
	for _, name := range smallestFirst {
		if needed[name] && name != facts.Feature {
			p.add(facts.Set{name: set[name].Only(demand)})
		}
	}
	// The sources that the config reads are the likeliest to matter to the next one.
	for _, isNeeded := range []bool{true, false} {
		for _, name := range smallestFirst {
			if needed[name] == isNeeded {
				p.add(groups[name])
			}
		}
	}
	return p.packed
}

// A factPacker collects sources for as long as they fit.
type factPacker struct {
	room   int
	zip    *gzip.Writer
	kept   facts.Set
	packed string
}

// add puts sources in place of those with the same names, if there is room.
func (p *factPacker) add(sources facts.Set) (fits bool) {
	all := facts.Set{}
	maps.Copy(all, p.kept)
	maps.Copy(all, sources)
	packed := p.encode(all)
	if packed == "" || len(packed) > p.room {
		return false
	}
	p.kept, p.packed = all, packed
	return true
}

// encode returns "" for a set that no reader would unpack.
func (p *factPacker) encode(set facts.Set) string {
	text, _ := set.MarshalJSON() // strings always marshal, and a buffer takes any write
	if len(text) > maxUnpacked {
		return ""
	}
	var zipped bytes.Buffer
	p.zip.Reset(&zipped)
	_, _ = p.zip.Write(text)
	_ = p.zip.Close()
	return base64.StdEncoding.EncodeToString(zipped.Bytes())
}

// packAccount encodes as much of r as fits in maxAccount, what needs attention first.
func packAccount(r Report) string {
	r.ConfigError, r.Error = clip(r.ConfigError), clip(r.Error)
	r.Checks, r.Keys, r.Rollout.Waiting = slices.Clone(r.Checks), clipChanges(r.Keys), clipChanges(r.Rollout.Waiting)
	r.Rollout.Message = strings.ToValidUTF8(r.Rollout.Message[:min(len(r.Rollout.Message), 4*maxText)], "")
	for i := range r.Checks {
		r.Checks[i].Message = clip(r.Checks[i].Message)
	}
	for step := 0; ; step++ {
		text, _ := json.Marshal(r) // strings, numbers and the times of this era always marshal
		if len(text) <= maxAccount {
			return string(text)
		}
		flags, _ := json.Marshal(r.Flags)
		switch {
		case step == 0:
			for i, c := range r.Checks {
				if c.Passed(false) {
					r.Checks[i] = health.Status{Name: c.Name, State: c.State, Gate: c.Gate, Probe: c.Probe, Judged: c.Judged, Trial: c.Trial}
				}
			}
			continue
		case len(flags) > maxAccount/2:
			r.Flags = nil
		case len(r.Keys)+len(r.Rollout.Waiting) > 8:
			r.Keys, r.Rollout.Waiting = firstHalf(r.Keys), firstHalf(r.Rollout.Waiting)
		case len(r.Checks) > 1:
			sorting.Sort(r.Checks, func(a, b health.Status) int { return urgency(b) - urgency(a) })
			r.Checks = r.Checks[:len(r.Checks)*3/4]
		default:
			r = Report{Version: clip(r.Version), ConfigHash: r.ConfigHash}
		}
		r.Shortened = true
	}
}

func urgency(s health.Status) int {
	if s.Passed(false) {
		return 0
	}
	return 1
}

func firstHalf(changes []plan.Change) []plan.Change { return changes[:(len(changes)+1)/2] }

func clipChanges(changes []plan.Change) []plan.Change {
	changes = slices.Clone(changes)
	for i := range changes {
		c := &changes[i]
		c.From, c.To, c.Why = clip(c.From), clip(c.To), clip(c.Why)
	}
	return changes
}

func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "") + "…"
}
