package prober

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/model/probe"
	"github.com/muster/muster/internal/model/sorting"
)

type devicesProber probe.Devices

// deviceNotes are a stored format. Parts are in it as [part.text] writes them.
type deviceNotes struct {
	// Virtual is noted because reading /proc/cpuinfo interrupts every CPU.
	Virtual *bool    `json:"virtual,omitempty"`
	Best    []string `json:"best,omitempty"`
	// Learning has the parts that are new or better, with the Unix time since when.
	Learning map[string]int64 `json:"learning,omitempty"`
}

func (p devicesProber) Run(_ context.Context, host Host) probe.Outcome {
	sys, err := host.openSys()
	if err != nil {
		return unknown(err)
	}
	defer sys.close()
	before := readNotes[deviceNotes](host.Past.Notes)
	if before.Virtual == nil || host.Past.Accept {
		before.Virtual = new(isVirtual(host, sys))
	}
	now, err := takeSurvey(host, sys, *before.Virtual)
	if err != nil {
		return unknown(err)
	}

	c := comparison{
		survey: now, host: host, learnAfter: p.LearnAfter, wasLearning: before.Learning,
		notes: deviceNotes{Virtual: before.Virtual, Learning: map[string]int64{}},
	}
	for _, text := range before.Best {
		if best, ok := parsePart(text); ok {
			c.best = append(c.best, best)
		}
	}
	c.compare()
	outcome := c.outcome(judge(true, "%s", summarize(now.parts)))
	if outcome.State == probe.Passing && c.awaited != "" {
		outcome = probe.Outcome{State: probe.Undecided, Message: "the host has just booted, and " + c.awaited}
	}
	slices.Sort(c.notes.Best)
	outcome.Notes = writeNotes(c.notes)
	return outcome
}

// A comparison sets a machine against its best past.
type comparison struct {
	*survey
	host        Host
	learnAfter  time.Duration
	best        []part
	wasLearning map[string]int64

	findings
	// awaited says which port may still be coming up after a boot, if one is.
	awaited string
	notes   deviceNotes
}

// pairings say when a part that is there stands for a remembered one, surest
// first. Each part stands for one at most.
//
// An address is weak evidence: cards are moved, cables are moved, and adding one
// card can renumber the others. So a part is blamed for its level only when no
// other can account for the remembered one, and a card is missed only when there
// are fewer of its kind.
var pairings = []func(best, now part) bool{
	func(best, now part) bool { return now.isAt(best) && (now.reaches(best) || now.level == unreadable) },
	func(best, now part) bool {
		return now.kind == best.kind && now.model == best.model && now.reaches(best)
	},
	func(best, now part) bool { return now.isAt(best) },
	func(best, now part) bool {
		return now.kind == best.kind && now.model == best.model && now.kind.isCard()
	},
	func(best, now part) bool { return now.kind == best.kind && now.kind.isCard() },
}

func (c *comparison) compare() {
	// The best go first, or a lesser part could take the only one that is good enough for them.
	sorting.Sort(c.best, func(a, b part) int { return cmp.Compare(b.level, a.level) })
	missing, spare := slices.Clone(c.best), slices.Clone(c.parts)
	for _, standsFor := range pairings {
		missing = slices.DeleteFunc(missing, func(best part) bool {
			i := slices.IndexFunc(spare, func(now part) bool { return standsFor(best, now) })
			if i >= 0 {
				c.paired(best, spare[i])
				spare = slices.Delete(spare, i, i+1)
			}
			return i >= 0
		})
	}
	for _, now := range spare {
		if now.level != down {
			c.learn(now)
		}
	}
	if c.host.Past.Accept {
		return
	}
	// A missing card is the worst news, and explains its missing ports.
	others := c.faults
	c.faults = nil
	for _, best := range missing {
		if best.kind.isCard() {
			c.missed(best)
		}
	}
	cardsMissed := len(c.faults) > 0
	c.faults = append(c.faults, others...)
	for _, best := range missing {
		if !best.kind.isCard() && (cardsMissed || c.mayReturn(best)) {
			c.unseen(best)
		}
	}
}

func (c *comparison) booting() bool { return c.host.bootedWithin(min(settleTime, c.learnAfter)) }

func (c *comparison) keep(p part) { c.notes.Best = append(c.notes.Best, p.text()) }

// learn keeps a part once it has been steady, and reports whether it has.
func (c *comparison) learn(p part) bool {
	p.level = max(p.level, working)
	since, ok := c.wasLearning[p.text()]
	if !ok {
		since = time.Now().Unix()
	}
	if c.host.Past.Accept || ok && time.Since(time.Unix(since, 0)) >= c.learnAfter {
		c.keep(p)
		return true
	}
	c.notes.Learning[p.text()] = since
	return false
}

func (c *comparison) paired(best, now part) {
	worse := now.isAt(best) && !now.reaches(best)
	if now.level == unreadable { // a narrow link is not mended by going to sleep
		worse = worse && best.faulty && !best.kind.isPort()
	}
	switch {
	case worse && c.host.Past.Accept:
		if now.level != down {
			c.learn(now)
		}
		return
	case worse && now.kind.isPort() && c.booting():
		c.awaited = now.shortfall(best)
	case worse:
		c.fault("%s", now.shortfall(best))
		best.faulty = true
	default:
		best.faulty = false
		changed := !now.isAt(best) || !best.reaches(now)
		if changed && c.learn(now) {
			return
		}
	}
	c.keep(best)
}

func (c *comparison) missed(card part) {
	how := "is gone"
	if c.functions[card.place].mute {
		how = "does not answer"
	}
	c.fault("%s %s: %d of %d", card, how, countKind(c.parts, card.kind), countKind(c.best, card.kind))
	c.keep(card)
}

// mayReturn reports whether a part that is out of sight is still in the machine.
// A port may be set down, asleep or in a pod, and a switch have only sleepers behind it.
func (c *comparison) mayReturn(p part) bool {
	return p.model == noModel || c.functions[p.address()].model == p.model || p.kind == pcieSwitch && c.listed[p.place]
}

func (c *comparison) unseen(p part) {
	if p.faulty && p.kind.isPort() && c.booting() {
		c.awaited = fmt.Sprintf("the %s that failed at %s is not set up yet", partNouns[p.kind], p.address())
	}
	c.keep(p)
}

func countKind(parts []part, kind partKind) (n int) {
	for _, p := range parts {
		if p.kind == kind && p.level != down {
			n++
		}
	}
	return n
}

func summarize(parts []part) string {
	var items []string
	for _, kind := range []partKind{gpu, accelerator, nvSwitch, nvmeDrive, networkCard, infiniBand, ethernet} {
		if n := countKind(parts, kind); n > 0 {
			items = append(items, counted(n, partNouns[kind]))
		}
	}
	if len(items) == 0 {
		return "nothing is missing"
	}
	return "nothing is missing: " + strings.Join(items, ", ")
}
