package prober

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/internal/model/facts"
)

// counterNotes are a stored format.
type counterNotes struct {
	// A reboot resets every counter, and may follow a repair, so it starts afresh.
	Boot string `json:"boot,omitempty"`
	// Values and Rises are by the parts of a file's path that wildcards matched.
	// A value is the counter's when its last rise was noted.
	Values map[string]uint64 `json:"values,omitempty"`
	Rises  map[string][]rise `json:"rises,omitempty"`
}

// A rise was first seen at a Unix time.
type rise struct {
	At int64  `json:"at"`
	By uint64 `json:"by"`
}

// risesPerWindow limits the writes that a counter costs when it never stops
// rising. In return a rise may count for a tenth longer than the window.
const risesPerWindow = 10

// judgeRises finds the counters that have risen too far. What is noted of an unread file is kept.
func (p sysfsProber) judgeRises(host Host, readings []reading, run *roll) {
	now := time.Now()
	notes := counterNotes{Boot: strings.TrimSpace(host.procFile("sys/kernel/random/boot_id")), Values: map[string]uint64{}, Rises: map[string][]rise{}}
	before := run.before.counterNotes
	if before.Boot != notes.Boot {
		before = counterNotes{}
	}
	keep := func(file string, c counter) {
		notes.Values[p.key(file)] = c.value
		if len(c.rises) > 0 {
			notes.Rises[p.key(file)] = c.rises
		}
	}
	recall := func(file string) (counter, bool) {
		value, known := before.Values[p.key(file)]
		return counter{value, before.Rises[p.key(file)]}, known
	}
	judge := func(file string, total uint64) {
		if total > p.MaxRise {
			run.fail(file, "%s rose by %d within %s, more than %d", p.name(file), total, shortDuration(p.Within), p.MaxRise)
		}
	}

	for _, r := range readings {
		word, _, _ := strings.Cut(r.value, " ")
		value, err := strconv.ParseUint(word, 10, 64)
		if err != nil {
			run.doubt("%s is %.80q, which is not a count", p.name(r.path), r.value)
			run.unread = append(run.unread, r.path)
			continue
		}
		c, known := recall(r.path)
		if !known {
			c.value = value
		}
		judge(r.path, p.advance(&c, value, now))
		keep(r.path, c)
	}
	for _, file := range run.unread {
		if c, known := recall(file); known {
			judge(file, c.risenSince(now.Add(-p.Within)))
			keep(file, c)
		}
	}
	run.notes.counterNotes = notes
}

type counter struct {
	value uint64
	rises []rise
}

func (c counter) risenSince(start time.Time) (total uint64) {
	for _, r := range c.rises {
		if r.At >= start.Unix() {
			total += r.By
		}
	}
	return total
}

// advance takes a counter's latest value, and returns its rise in the window.
// It changes the counter, and so the Node, only when it must.
func (p sysfsProber) advance(c *counter, value uint64, now time.Time) uint64 {
	start := now.Add(-p.Within)
	noted := c.risenSince(start)
	if value <= c.value { // it is steady, or was reset
		c.value = value
		return noted
	}
	by := value - c.value
	crosses := noted <= p.MaxRise && noted+by > p.MaxRise
	if len(c.rises) == 0 || crosses || now.Sub(time.Unix(c.rises[len(c.rises)-1].At, 0)) >= p.Within/risesPerWindow {
		c.rises = slices.DeleteFunc(c.rises, func(r rise) bool { return r.At < start.Unix() })
		c.value, c.rises = value, append(c.rises, rise{now.Unix(), by})
	}
	return noted + by
}

// key returns the parts of a file's path that the wildcards matched.
func (p sysfsProber) key(file string) string {
	var matched []string
	parts := strings.Split(file, "/")
	for i, pattern := range strings.Split(p.Path, "/") {
		if facts.IsGlob(pattern) {
			matched = append(matched, parts[i])
		}
	}
	return strings.Join(matched, "/")
}

// shortDuration writes 24h0m0s as 24h.
func shortDuration(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
