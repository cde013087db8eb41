package prober

import (
	"bytes"
	"runtime"
)

const (
	// maxLine is how much of a line is matched.
	maxLine = 32 << 10
	// readSize is more than any record of the kernel log, which cannot be read in parts.
	readSize = 64 << 10
)

// A splitter cuts a stream into lines, in bounded memory.
type splitter struct {
	partial []byte
	// overlong is set while the rest of a line is being dropped.
	overlong bool
	// line gets each line without its newline, valid until it returns. cut is called for each that was too long.
	line func(text []byte)
	cut  func()
}

func (s *splitter) write(data []byte) {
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
			s.flush()
			s.overlong = !complete
			s.cut()
		case complete && len(s.partial) == 0:
			s.line(piece)
		default:
			s.partial = append(s.partial, piece...)
			if complete {
				s.flush()
			}
		}
	}
	runtime.Gosched() // the agent has one processor, and a storm must not keep it
}

// flush ends the line that is being read.
func (s *splitter) flush() {
	if len(s.partial) > 0 {
		s.line(s.partial)
	}
	s.partial, s.overlong = s.partial[:0], false
}
