package sources

import (
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// This file judges a path by its timestamps, for when no event says how it was
// written: at the start, and on a file system that gives no events.

const (
	// tick is how far apart the timestamps of one quick action can be.
	tick = 20 * time.Millisecond
	// appendTime is how long a new file is given for a second part to follow.
	appendTime = 200 * time.Millisecond
)

func modified(stat *unix.Stat_t) time.Time { return time.Unix(stat.Mtim.Unix()) }
func changed(stat *unix.Stat_t) time.Time  { return time.Unix(stat.Ctim.Unix()) }

// finishedOff reports whether something other than a write was the last thing
// done to a file. A write sets both of its times, and a rename only one.
func finishedOff(l look) bool {
	return l.isRegular() && l.stat.Size > 0 && changed(&l.stat).After(modified(&l.stat))
}

// waitLeft returns how much longer a path that is seen for the first time must
// stay as it is.
func waitLeft(path string, l look) time.Duration {
	age := max(time.Since(modified(&l.stat)), 0) // the file server's clock may be ahead
	switch {
	case l.missing || age >= settleTime || finishedOff(l):
		return 0
	case l.isDir() && !lostAnEntry(path, l):
		return 0
	case l.isRegular() && mayBeRenamed(path, l):
		return max(appendTime-age, 0)
	}
	return settleTime - age
}

// mayBeRenamed reports whether a file was made, written, closed and given its
// name, all at once. A program can do that and rename the file within one tick
// of the clock, and the timestamps are then those of a file created in place.
func mayBeRenamed(path string, l look) bool {
	var dir unix.Stat_t
	resolved, _ := resolve(path)
	if l.stat.Size == 0 || unix.Stat(filepath.Dir(resolved), &dir) != nil {
		return false
	}
	written := modified(&l.stat)
	born, known := birthTime(path)
	return known && written.Sub(born) <= tick && !modified(&dir).Before(written) && hasNoWriter(path)
}

// lostAnEntry reports whether the last change to a directory was a removal,
// which may be the first half of writing a file anew.
func lostAnEntry(dir string, l look) bool {
	last := modified(&l.stat)
	if born, known := birthTime(dir); known && last.Equal(born) {
		return false
	}
	entries, _ := os.ReadDir(dir) // the read itself reports an error
	for _, entry := range entries {
		var stat unix.Stat_t
		if unix.Lstat(filepath.Join(dir, entry.Name()), &stat) == nil && last.Sub(changed(&stat)) <= tick {
			return false
		}
	}
	return true
}
