package prober

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/muster/muster/internal/model/probe"
)

// A fileReader reads the lines that are added to a file, and those since a
// watch's bookmark. A line's position is the time since boot at which it was read.
// A file whose lines are dated is read from its start, and the date is the position.
type fileReader struct {
	stream *Stream
	tail   tail
	// began is where the tail started.
	began probe.Bookmark
}

func (f *fileReader) read(ctx context.Context, out *dispatcher) error {
	t := &f.tail
	if out.format != nil {
		*t = tail{host: t.host, path: t.path}
		return withAdvice(t.follow(ctx, out, f.passTo(out)))
	}
	t.beforeRead = func(file openLog) {
		if f.began.At.IsZero() {
			f.began = probe.Bookmark{Offset: t.offset, Tail: checksumBefore(file, t.offset), At: time.Now()}
		}
		f.resume(file, out)
	}
	t.afterRead = func(file openLog) { f.mark(file, out) }
	err := t.follow(ctx, out, f.passTo(out))
	if errors.Is(err, fs.ErrNotExist) && t.identity == nil {
		t.noteTime()
		f.mark(bytes.NewReader(nil), out) // all that is in it when it comes is new
	}
	return withAdvice(err)
}

func (f *fileReader) passTo(out *dispatcher) func(line []byte) {
	var r record
	return func(line []byte) {
		r.at, r.position, r.text = f.tail.readAt, int64(f.tail.readSinceBoot), bytes.TrimSuffix(line, []byte{'\r'})
		if out.format != nil {
			out.format.sample(r.text)
		}
		out.record(&r)
	}
}

// A lineFormat reads a line as a node-problem-detector filelog monitor does.
type lineFormat struct {
	probe.Format
	path               string
	timestamp, message *regexp.Regexp
	zone               *time.Location

	// unsampled is how many lines may pass before the next is sampled, and
	// undated how many samples in a row have had no date.
	unsampled, undated int
	everDated          bool
}

// newLineFormat returns nil for a source that has no format.
func newLineFormat(host Host, source probe.Source) (*lineFormat, error) {
	if source.Format == nil {
		return nil, nil
	}
	timestamp, timestampErr := regexp.Compile(source.Format.Timestamp)
	message, messageErr := regexp.Compile(source.Format.Message)
	if err := errors.Join(timestampErr, messageErr); err != nil {
		return nil, fmt.Errorf("pluginConfig: %w", err)
	}
	return &lineFormat{Format: *source.Format, path: source.Path, timestamp: timestamp, message: message, zone: host.timeZone()}, nil
}

// decode gives r its date and leaves only its message. It returns false for a line that is skipped.
func (f *lineFormat) decode(r *record, notBefore time.Time) bool {
	at, dated := f.date(r.text)
	if !dated || at.Before(notBefore) || slices.ContainsFunc(f.Skip, func(skip string) bool { return bytes.Contains(r.text, []byte(skip)) }) {
		return false
	}
	groups := f.message.FindSubmatch(r.text)
	if groups == nil {
		return false
	}
	r.position, r.at, r.text = at.UnixNano(), at, groups[len(groups)-1]
	return true
}

func (f *lineFormat) date(line []byte) (time.Time, bool) {
	groups := f.timestamp.FindSubmatch(line)
	if groups == nil {
		return time.Time{}, false
	}
	at, err := time.ParseInLocation(f.Layout, string(groups[len(groups)-1]), f.zone)
	return withYear(at, time.Now()), err == nil
}

// sample notes whether a line has a date. While they do, it looks at few of them.
func (f *lineFormat) sample(line []byte) {
	if f.unsampled > 0 {
		f.unsampled--
	} else if _, dated := f.date(line); dated {
		f.unsampled, f.undated, f.everDated = 30, 0, true
	} else if len(bytes.TrimSpace(line)) > 0 {
		f.undated++
	}
}

// problem says if the format does not fit the file, so that no rule can match.
// Some lines with no date, such as a stack trace's, are usual. f may be nil.
func (f *lineFormat) problem() error {
	const longestTrace = 1000
	if f == nil || f.undated == 0 || f.everDated && f.undated < longestTrace {
		return nil
	}
	return fmt.Errorf("the lines of %s have no date that fits the monitor's timestamp %#q and timestampFormat %q", f.path, f.Timestamp, f.Layout)
}

// withYear dates a syslog timestamp, which has no year. In January, December is last year's.
func withYear(at, now time.Time) time.Time {
	if at.Year() != 0 {
		return at
	}
	tomorrow := now.AddDate(0, 0, 1)
	if dated := at.AddDate(tomorrow.Year(), 0, 0); dated.Before(tomorrow) {
		return dated
	}
	return at.AddDate(tomorrow.Year()-1, 0, 0)
}

// timeZone returns the zone that the host's logs are written in.
func (h Host) timeZone() *time.Location {
	path, err := h.locate("/etc/localtime")
	if err != nil || !h.separate() {
		return time.Local
	}
	data, _ := os.ReadFile(path)
	zone, err := time.LoadLocationFromTZData("host", data)
	if err != nil {
		return time.Local
	}
	return zone
}
