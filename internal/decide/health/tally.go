package health

import (
	"slices"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/pkg/plan"
)

// tally picks the vote that decides a key. The heaviest wins, and among equals
// the first in the config. Undecided checks make two exceptions.
//
// Say disk and raid share a taint that disk set, and raid never decides. When
// disk recovers the taint must go, unless raid was last known to be failing too.
//
// Say both are failing and muster restarts. They decide in any order, and if
// raid is first it must not reword the key only for disk to word it back. So the
// check that set a key holds it for as long as it might win again.
func (a *Assessment) tally(key plan.Key, votes []vote) vote {
	setter := a.in.Record.Keys[key]
	setterRecovered := slices.ContainsFunc(votes, func(v vote) bool { return v.weight == wantsOff && v.want.Source == setter })
	if setterRecovered {
		votes = slices.DeleteFunc(votes, func(v vote) bool { return v.weight == undecided && !v.by.hasStakeIn(key) })
	}
	have, there := key.Value(a.in.Node)
	best := 0
	for i, v := range votes {
		if v.weight > votes[best].weight || v.weight == votes[best].weight && v.breaksTie(votes[best], have, there) {
			best = i
		}
	}
	winner := votes[best]
	sameVerdict := key.Kind == plan.Taint || have == winner.want.Value || winner.weight == unknown
	for i, v := range votes {
		setIt := v.want.Source == setter || key == plan.Ready // which is never recorded
		mayWin := i < best || winner.weight == unknown
		if v.weight == undecided && setIt && mayWin && there && sameVerdict {
			return v
		}
	}
	return winner
}

// hasStakeIn reports whether an undecided vote is from a check that may be a
// reason for key to stay as it is.
func (v *verdict) hasStakeIn(key plan.Key) bool {
	if key.Kind == plan.Taint {
		return v.wasTainting() || v.state == check.Failing && !v.trial
	}
	return v.before.Failing
}

// breaksTie reports whether v beats an earlier vote of the same weight.
func (v vote) breaksTie(earlier vote, have string, there bool) bool {
	switch v.weight {
	case lifting: // only a gate with the taint's value can lift another writer's
		return there && v.want.Value == have
	case wantsOn: // node-problem-detector shows a condition's latest reason, and of one line the last rule's
		if v.by.Monitor == "" || !v.by.latched || !earlier.by.latched {
			return false
		}
		cameFirst := v.by.memory.Fault.Since.Before(earlier.by.memory.Fault.Since)
		if v.by.Reason == earlier.by.Reason {
			return cameFirst // the same reason again changes nothing
		}
		return !cameFirst
	}
	return false
}
