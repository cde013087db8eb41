package prober

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/muster/muster/internal/model/probe"
)

// A fileReader reads the lines that are added to a file. None is ever read
// twice, so a line's position is the time since boot at which it was read.
type fileReader struct{ tail tail }

func (f *fileReader) read(ctx context.Context, out *dispatcher) error {
	var r record
	line := func(text []byte) {
		r.at, r.position = f.tail.lines.readAt, int64(f.tail.lines.sinceBoot)
		r.text = bytes.TrimSuffix(text, []byte{'\r'})
		out.record(&r)
	}
	return withAdvice(f.tail.follow(ctx, lineSink{line, out}))
}

// A datedFileReader reads a file from its start, as a node-problem-detector
// filelog monitor does. A line's position is its timestamp.
type datedFileReader struct {
	host   Host
	path   string
	format probe.Format
}

func (f *datedFileReader) read(ctx context.Context, out *dispatcher) error {
	timestamp, timestampErr := regexp.Compile(f.format.Timestamp)
	message, messageErr := regexp.Compile(f.format.Message)
	if err := errors.Join(timestampErr, messageErr); err != nil {
		return fmt.Errorf("pluginConfig: %w", err)
	}
	zone := f.host.timeZone()
	line := func(text []byte) {
		text = bytes.TrimSuffix(text, []byte{'\r'})
		if slices.ContainsFunc(f.format.Skip, func(skip string) bool { return bytes.Contains(text, []byte(skip)) }) {
			return
		}
		messages := message.FindSubmatch(text)
		if messages == nil {
			return
		}
		stamps := timestamp.FindSubmatch(text)
		if stamps == nil {
			return
		}
		at, err := time.ParseInLocation(f.format.Layout, string(stamps[len(stamps)-1]), zone)
		if err != nil {
			return
		}
		at = withYear(at, time.Now())
		out.record(&record{position: at.UnixNano(), at: at, text: messages[len(messages)-1]})
	}
	t := tail{host: f.host, path: f.path}
	return withAdvice(t.follow(ctx, lineSink{line, out}))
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
