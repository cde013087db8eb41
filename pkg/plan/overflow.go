package plan

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sort"

	"k8s.io/apimachinery/pkg/api/validation"
)

const (
	// recordFrame is ample for what a record has besides its entries: its
	// annotation's name, its version and a heading for each kind.
	recordFrame = 256
	// Once not everything fits, other keys leave healthReserve free for the taint
	// or condition of a check that fails later. Optional keys leave
	// optionalReserve, so that the kubelet and others can still annotate the Node.
	healthReserve   = 2 << 10
	optionalReserve = 16 << 10
)

// A demand is a kind of change that needs room in the Node's annotations, for
// its value or in the record. The more urgent come first.
type demand int

const (
	noDemand demand = iota
	newHealth
	longerAnnotation
	newLabelOrResource
	newAnnotation
	optional
)

func (p *Plan) demandOf(c Change) demand {
	_, ours := p.record.Keys[c.Key]
	longer := c.Kind == Annotation && (c.Op == Add || len(c.To) > len(c.From))
	switch {
	case c.Op == Remove || c.Op == Release || c.unrecorded(), ours && !longer:
		return noDemand
	case p.desired.Keys[c.Key].Optional:
		return optional
	case ours:
		return longerAnnotation
	case c.Kind == Taint || c.Kind == Condition:
		return newHealth
	case c.Kind == Annotation:
		return newAnnotation
	}
	return newLabelOrResource
}

// refuseOverflow keeps the plan within the limit on a Node's annotations.
//
// Changes get room in order of urgency, then of key, and one that does not fit
// is refused. A key that has landed keeps its room, so the next plan refuses the
// same keys. The exception is an optional key, which is removed if that lets the
// memo or a key that is not optional in.
func (p *Plan) refuseOverflow() {
	if !p.mayGrow() || p.roomAfter(p.Changes) >= 0 {
		return
	}
	demands := p.Changes
	sort.SliceStable(demands, func(i, j int) bool { return p.demandOf(demands[i]) < p.demandOf(demands[j]) })
	p.Problem, p.Changes = ErrTooLarge, nil
	for len(demands) > 0 && p.demandOf(demands[0]) == noDemand {
		p.Changes = append(p.Changes, demands[0])
		demands = demands[1:]
	}

	room := p.newRoom()
	if !room.take(0, 0) {
		// Even the memo does not fit, and it must not cost every other write.
		stored := ReadMemo(p.node, p.desired.Instance)
		if len(stored) < len(p.memo) {
			p.memo = stored
			room = p.newRoom()
		}
	}
	for _, c := range demands {
		var fits bool
		switch n := p.bytesNeeded(c); p.demandOf(c) {
		case newHealth:
			fits = room.take(n, 0)
		case optional:
			fits = n+optionalReserve <= room.free && room.take(n, 0)
		default:
			fits = room.take(n, healthReserve)
		}
		if fits {
			p.Changes = append(p.Changes, c)
		} else {
			c.Op, c.Why = Refused, ErrTooLarge.Error()
			p.Skipped = append(p.Skipped, c)
		}
	}

	evicted := map[Key]bool{}
	for _, c := range room.evicted {
		evicted[c.Key] = true
		c.Op, c.To, c.Why = Remove, "", "optional, and the Node's annotations have no room left"
		p.Changes = append(p.Changes, c)
	}
	p.Kept = slices.DeleteFunc(p.Kept, func(c Change) bool { return evicted[c.Key] })
	Sort(p.Changes)
	Sort(p.Skipped)
}

// mayGrow spares most plans the cost of measuring.
func (p *Plan) mayGrow() bool {
	if errors.Is(p.Problem, ErrNewerRecord) {
		return false
	}
	return len(p.memo) > len(ReadMemo(p.node, p.desired.Instance)) ||
		!maps.Equal(p.desired.Checks, p.record.Checks) ||
		slices.ContainsFunc(p.Changes, func(c Change) bool { return p.demandOf(c) != noDemand })
}

// roomAfter returns how many bytes of annotations would be free after changes.
func (p *Plan) roomAfter(changes []Change) int {
	free := validation.TotalAnnotationSizeLimitB
	for name, value := range p.Apply(changes).Annotations {
		free -= len(name) + len(value)
	}
	return free
}

func (p *Plan) bytesNeeded(c Change) (n int) {
	if _, ours := p.record.Keys[c.Key]; !ours {
		n += entryBytes(c)
	}
	if c.Kind == Annotation {
		n += len(c.To) - len(c.From)
		if c.Op == Add {
			n += len(c.Name)
		}
	}
	return n
}

// entryBytes is the size of c's entry in a record, with its comma.
func entryBytes(c Change) int {
	text, _ := json.Marshal(map[string]string{c.Name: c.Source}) // strings always marshal
	return len(text) - len("{}") + len(",")
}

// bytesHeld is what removing a kept key frees.
func bytesHeld(c Change) int {
	if c.Kind == Annotation {
		return entryBytes(c) + len(c.Name) + len(c.From)
	}
	return entryBytes(c)
}

// A room hands out the free bytes of a Node's annotations.
type room struct {
	free               int
	evictable, evicted []Change
	evictableBytes     int
}

func (p *Plan) newRoom() *room {
	r := &room{free: p.roomAfter(p.Changes) - recordFrame}
	for _, c := range p.Kept {
		// Only labels and annotations can go in the same request as any other key.
		if p.desired.Keys[c.Key].Optional && (c.Kind == Label || c.Kind == Annotation) && !c.unrecorded() {
			r.evictable = append(r.evictable, c)
			r.evictableBytes += bytesHeld(c)
		}
	}
	return r
}

// take finds n bytes with reserve left over, evicting the last optional keys if
// that is enough.
func (r *room) take(n, reserve int) bool {
	if n+reserve > r.free+r.evictableBytes {
		return false
	}
	for n+reserve > r.free {
		last := r.evictable[len(r.evictable)-1]
		r.evictable = r.evictable[:len(r.evictable)-1]
		r.evicted = append(r.evicted, last)
		r.evictableBytes -= bytesHeld(last)
		r.free += bytesHeld(last)
	}
	r.free -= n
	return true
}
