package prober

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"
)

// A kernelReader reads /dev/kmsg. A record's position is its sequence number, plus 1.
type kernelReader struct {
	host Host
	// furthest is the highest position ever read. A gap after it is a loss.
	furthest int64
}

func (k *kernelReader) read(ctx context.Context, out *dispatcher) error {
	t := tail{host: k.host, path: "/dev/kmsg"}
	booted := time.Now().Add(-kernelClock())
	var r record
	err := t.follow(ctx, out, func(line []byte) {
		entry, ok := parseKernelRecord(line)
		if !ok || entry.sequence < r.position {
			return
		}
		if k.furthest > 0 && entry.sequence > k.furthest {
			out.lost(entry.sequence - k.furthest)
		}
		r = record{position: entry.sequence + 1, at: t.readAt, text: entry.text, fromProgram: entry.facility != 0}
		k.furthest = max(k.furthest, r.position)
		// No program can read the very clock that dates records, so that dates only the backlog.
		if logged := booted.Add(entry.sinceBoot); !t.live && logged.Before(r.at) {
			r.at = logged
		}
		if len(r.text) > 0 {
			out.record(&r)
		}
	})
	if errors.Is(err, fs.ErrNotExist) { // every Linux has it, so it is hidden
		err = fmt.Errorf("the host's /dev/kmsg %w", errNotMounted)
	}
	return withAdvice(fmt.Errorf("the kernel log needs /dev/kmsg and CAP_SYSLOG: %w", err))
}

// kernelClock returns the time since boot as the kernel's records count it: at
// the hardware's own rate. [SinceBoot] has the time daemon's corrections, which
// can come to many minutes in a year.
func kernelClock() time.Duration { return clockTime(unix.CLOCK_MONOTONIC_RAW) }

type kernelRecord struct {
	// facility is 0 for the kernel's own records. It lets no program use that.
	facility  int64
	sequence  int64
	sinceBoot time.Duration
	text      []byte
}

// parseKernelRecord reads "priority,sequence,microseconds,flags;text". It
// refuses the lines of properties, which start with a space, that may follow one.
func parseKernelRecord(line []byte) (kernelRecord, bool) {
	header, text, ok := bytes.Cut(line, []byte{';'})
	if !ok {
		return kernelRecord{}, false
	}
	var numbers [3]int64
	for i := range numbers {
		var field []byte
		field, header, _ = bytes.Cut(header, []byte{','})
		if numbers[i], ok = parseCount(field); !ok {
			return kernelRecord{}, false
		}
	}
	return kernelRecord{numbers[0] >> 3, numbers[1], time.Duration(numbers[2]) * time.Microsecond, bytes.TrimSpace(text)}, true
}

// parseCount reads up to 15 digits. That many microseconds are 31 years, and fit a [time.Duration].
func parseCount(digits []byte) (n int64, ok bool) {
	for _, digit := range digits {
		if digit < '0' || digit > '9' {
			return 0, false
		}
		n = n*10 + int64(digit-'0')
	}
	return n, len(digits) > 0 && len(digits) <= 15
}
