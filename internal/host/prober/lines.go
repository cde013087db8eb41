package prober

import (
	"bytes"
	"runtime"
	"time"
)

const (
	// maxLine is how much of a line is matched.
	maxLine = 32 << 10
	// readSize is more than any record of the kernel log, which cannot be read in parts.
	readSize = 64 << 10
)

// A lineSink takes what is read from a file.
type lineSink struct {
	// line gets each line without its newline, valid until it returns.
	line func(text []byte)
	out  *dispatcher
}

// A splitter cuts a stream into lines, in bounded memory.
type splitter struct {
	partial []byte
	// overlong is set while the rest of a line is being dropped.
	overlong bool
	// readAt and sinceBoot are when the latest data came. Asking for each line would be slow.
	readAt    time.Time
	sinceBoot time.Duration
}

func (s *splitter) write(data []byte, sink lineSink) {
	s.readAt, s.sinceBoot = time.Now(), SinceBoot()
	for len(data) > 0 {
		if len(s.partial) == 0 && data[0] == 0 {
			// A file that is truncated under its writer starts with a hole.
			data = bytes.TrimLeft(data, "\x00")
		}
		piece, rest, complete := bytes.Cut(data, []byte{'\n'})
		data = rest
		switch {
		case s.overlong:
			s.overlong = !complete
		case len(s.partial)+len(piece) > maxLine:
			s.partial = append(s.partial, piece[:maxLine-len(s.partial)]...)
			s.flush(sink)
			s.overlong = !complete
			sink.out.lost(1)
		case complete && len(s.partial) == 0:
			sink.line(piece)
		default:
			s.partial = append(s.partial, piece...)
			if complete {
				s.flush(sink)
			}
		}
	}
	runtime.Gosched() // the agent has one processor, and a storm must not keep it
}

// flush ends the line that is being read.
func (s *splitter) flush(sink lineSink) {
	if len(s.partial) > 0 {
		sink.line(s.partial)
	}
	s.partial, s.overlong = s.partial[:0], false
}
