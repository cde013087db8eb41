package follow

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/host/stall"
	"github.com/muster/muster/internal/parse/textfile"
)

const (
	// maxCompared is the largest file whose text is compared. A larger one counts
	// as changed whenever it is written.
	maxCompared = 1 << 20
	// complainAfter is how long a file may keep changing before the log says so.
	complainAfter = 10 * time.Second
)

// A fileState is what is known of one path, which may be a directory or missing.
type fileState struct {
	version
	missing  bool
	lastInfo fs.FileInfo // from when it last existed
	entries  []dirEntry
	guard    stall.Guard

	// serial is that of the last edit that is accounted for.
	serial int
	// wholeAt is when it will be whole, if it stays as it is.
	wholeAt, complainAt time.Time
}

// A version differs after anything that calls for another read.
type version struct {
	stamp string
	// content differs after a change that starts the wait to settle again.
	content         string
	settling, stuck bool
}

// observe looks at path again, and decides when it will be whole.
//
// An edit that is heard of after the look may or may not have shown in it, so
// it counts now, and again the next time.
func (in *Input) observe(path string) *fileState {
	w := in.watcher
	state := in.files[path]
	if state == nil {
		state = &fileState{guard: stall.NewGuard()}
		in.files[path] = state
	}
	last, accounted := state.version, state.serial
	state.serial = w.takeEvents()
	known := last
	if _, edited := w.lastEdit(state.entries, accounted); edited {
		state.guard = stall.NewGuard() // the path may lead to a healthy disk now
		known.stamp = ""               // two writes in one tick of the clock leave one stamp
	}
	seen, err := attempt(in.ctx, state, func() (sighting, error) { return in.look(path, known), nil })
	if err != nil {
		if state.entries == nil { // still hear of it if the path is turned to a healthy disk
			entry, _ := attempt(in.ctx, &fileState{guard: stall.NewGuard()}, func() (dirEntry, error) {
				return w.watch(filepath.Dir(path), filepath.Base(path)), nil
			})
			state.entries = []dirEntry{entry}
		}
		return state
	}
	w.listen(in.alarm, seen.entries)
	edit, edited := w.lastEdit(seen.entries, accounted)
	// A file is empty between its truncation and the event that reports it, so
	// an empty one waits however it came.
	wasRenamed := edited && edit.op == renamedIn && seen.info != nil && (seen.info.IsDir() || seen.info.Size() > 0)

	now, first := time.Now(), last.stamp == ""
	switch {
	case seen.volume == volumeWhole || first && seen.info == nil && seen.volume == noVolume:
		state.wholeAt = now
	case wasRenamed && seen.volume == noVolume && (!first || !seen.info.ModTime().After(edit.at)):
		state.wholeAt = now
	case first && seen.volume == noVolume:
		// Nothing says how it was written, so it is as old as it looks. A file server's clock may be ahead.
		state.wholeAt = now.Add(w.settleTime - max(now.Sub(seen.info.ModTime()), 0))
	case seen.content != last.content:
		state.wholeAt = now.Add(w.settleTime)
	}
	state.version = version{stamp: seen.stamp, content: seen.content, settling: now.Before(state.wholeAt)}
	state.missing, state.lastInfo, state.entries = seen.info == nil, cmp.Or(seen.info, state.lastInfo), seen.entries

	if !state.settling {
		return state
	}
	in.alarm.ringBy(state.wholeAt)
	if !last.settling {
		state.complainAt = now.Add(complainAfter)
	} else if now.After(state.complainAt) {
		state.complainAt = now.Add(time.Hour)
		klog.FromContext(in.ctx).Info("A file keeps changing in place, so it is not read; write it under another name and rename it", "path", path)
	}
	return state
}

// attempt returns what call returns, or [stall.ErrStuck] if it does not answer
// in time, or the last call on this file still has not.
func attempt[T any](ctx context.Context, state *fileState, call func() (T, error)) (result T, err error) {
	if state.stuck && state.guard.Busy() {
		return result, stall.ErrStuck
	}
	ctx, cancel := context.WithTimeout(ctx, stall.Timeout)
	defer cancel()
	answer, answered := stall.Do(ctx, state.guard, func() func() (T, error) {
		result, err := call()
		return func() (T, error) { return result, err }
	})
	if state.stuck = !answered; state.stuck {
		return result, stall.ErrStuck
	}
	return answer()
}

// A sighting is what the file system said of one path at one moment.
type sighting struct {
	stamp, content string
	info           fs.FileInfo // nil if it is missing
	entries        []dirEntry
	volume         volumeState
}

// look watches path and then looks at it, so that no edit falls between the
// two. It reads the file only if its stamp is not the known one.
func (in *Input) look(path string, known version) (s sighting) {
	absolute, _ := filepath.Abs(path) // a failure leaves nothing to watch
	var links linkRecorder
	resolved, err := securejoin.SecureJoinVFS("/", absolute, &links)
	if err != nil {
		resolved = absolute // the read will say what is wrong
	}
	// The file is watched too: its directory hears nothing of a write that
	// comes through a bind mount or another hard link.
	s.entries = append(s.entries, in.watcher.watch(resolved, ""))
	dirs := []string{resolved}
	for _, name := range append(links, resolved) {
		dirs = append(dirs, filepath.Dir(name))
		s.entries = append(s.entries, in.watcher.watch(filepath.Dir(name), filepath.Base(name)))
	}
	for _, dir := range dirs {
		if s.volume = volumeAt(dir); s.volume != noVolume {
			s.entries = append(s.entries, in.watcher.watch(dir, ""))
			break
		}
	}

	var stat unix.Stat_t // for the time of the last change, which FileInfo lacks
	info, err := os.Stat(path)
	switch err = cmp.Or(err, unix.Stat(path, &stat)); {
	case err != nil:
		s.stamp, s.content = err.Error(), "missing"
	case info.IsDir():
		// Its files settle one by one, so another list of them does not make it wait.
		s.info, s.stamp, s.content = info, fmt.Sprintf("%d %d %o %q", stat.Dev, stat.Ino, stat.Mode, visibleNames(path)), "directory"
	default:
		s.info, s.stamp, s.content = info, fmt.Sprint(stat.Dev, stat.Ino, stat.Size, stat.Ctim), known.content
		if s.stamp != known.stamp {
			s.content = cmp.Or(in.digest(path), s.stamp)
		}
	}
	if s.volume == volumeUpdating && (s.info == nil || s.info.IsDir()) {
		s.content = "updating"
	}
	return s
}

// A linkRecorder notes the links on the way to a file. Switching any of them changes it.
type linkRecorder []string

func (*linkRecorder) Lstat(path string) (fs.FileInfo, error) { return os.Lstat(path) }

func (r *linkRecorder) Readlink(path string) (string, error) {
	*r = append(*r, path)
	return os.Readlink(path)
}

// digest sums up a file's text, or returns "" if it cannot.
func (in *Input) digest(path string) string {
	text, err := textfile.Read(hostfs.OS, path, maxCompared)
	if err != nil {
		return ""
	}
	hash := fnv.New64a()
	for line := range bytes.Lines(text) {
		if !in.IgnoreComments || line[0] != '#' {
			hash.Write(line)
		}
	}
	return string(hash.Sum(nil))
}

// A volumeState says whether a directory is a ConfigMap's volume. The kubelet
// writes all the files out of sight and switches the link "..data" to them.
// Only then does it add and remove the visible names, which link into "..data".
type volumeState int

const (
	noVolume volumeState = iota
	volumeUpdating
	volumeWhole
)

func volumeAt(dir string) volumeState {
	data := filepath.Join(dir, "..data")
	if _, err := os.Lstat(data); err != nil {
		return noVolume
	}
	if !slices.Equal(visibleNames(dir), visibleNames(data)) {
		return volumeUpdating
	}
	return volumeWhole
}

func visibleNames(dir string) (names []string) {
	entries, _ := os.ReadDir(dir) // the read itself reports an error
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	return names
}
