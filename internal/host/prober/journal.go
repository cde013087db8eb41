package prober

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/internal/model/probe"
)

// suppressedID marks journald's report of the messages that its rate limit dropped.
const suppressedID = "a596d6fe7bfa4994828e72309e95d61e"

// A journalReader runs the host's journalctl, which alone is sure to read the
// host's journal files. An entry's position is its time since boot.
type journalReader struct {
	host      Host
	directory string
	// lossCounted is the position of the latest report of dropped messages.
	lossCounted int64
}

func (j *journalReader) read(ctx context.Context, out *dispatcher) error {
	// Without the right to the system's journal, journalctl shows the user's own and says nothing.
	newest, err := j.newest(ctx, "--system")
	if err == nil && newest == 0 {
		err = errors.New("it shows no entry of this boot")
	}
	if err != nil {
		return fmt.Errorf("the journal needs the host's journalctl, run as root or in the group systemd-journal: %w", err)
	}
	// journalctl does not say where its backlog ends, so ask first.
	filter := journalFilter(out.matchers)
	backlogEnd, err := j.newest(ctx, filter...)
	if err != nil {
		return fmt.Errorf("read the journal: %w", err)
	}
	if backlogEnd == 0 {
		out.caughtUp()
	}
	err = j.journalctl(ctx, append([]string{"--follow", "--lines=all"}, filter...), func(e *journalEntry) {
		j.countLoss(e, out)
		out.record(&e.record)
		if e.position >= backlogEnd {
			out.caughtUp()
		}
	})
	return fmt.Errorf("follow the journal: %w", cmp.Or(err, errors.New("journalctl has ended")))
}

// newest returns the position of the last entry that args select, or 0.
func (j *journalReader) newest(ctx context.Context, args ...string) (position int64, err error) {
	err = j.journalctl(ctx, append([]string{"--lines=1"}, args...), func(e *journalEntry) { position = e.position })
	return position, err
}

func (j *journalReader) countLoss(e *journalEntry, out *dispatcher) {
	if e.position <= j.lossCounted {
		return
	}
	concerns := func(m *matcher) bool { return bytes.HasSuffix(e.text, []byte(m.selection.Unit)) }
	switch {
	case e.dropped > 0 && slices.ContainsFunc(out.matchers, concerns):
		out.lost(e.dropped)
	case e.cut:
		out.lost(1)
	default:
		return
	}
	j.lossCounted = e.position
}

// journalFilter returns the matches that make journalctl print only what some check selects.
func journalFilter(matchers []*matcher) []string {
	filter := []string{"MESSAGE_ID=" + suppressedID}
	for _, m := range matchers {
		switch s := m.selection; {
		case s.Unit != "":
			filter = append(filter, "+", "_SYSTEMD_UNIT="+s.Unit, "+", "UNIT="+s.Unit, "_PID=1")
		case s.Identifier != "":
			filter = append(filter, "+", "SYSLOG_IDENTIFIER="+s.Identifier)
		default:
			return nil
		}
	}
	return filter
}

func (j *journalReader) journalctl(ctx context.Context, args []string, visit func(*journalEntry)) error {
	all := []string{
		"journalctl", "--boot", "--quiet", "--no-pager", "--all", "--output=export",
		"--output-fields=MESSAGE,SYSLOG_IDENTIFIER,_SYSTEMD_UNIT,UNIT,_PID,N_DROPPED",
	}
	if j.directory != "" {
		all = append(all, "--directory="+j.directory)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	output, input := io.Pipe()
	stderr := head{limit: probe.MaxMessage}
	ended := make(chan error, 1)
	go func() {
		ended <- command{args: append(all, args...), host: j.host, stdout: input, stderr: &stderr, lasting: true}.run(ctx)
		_ = input.Close()
	}()
	parseErr := readExport(output, visit)
	stop()
	_ = output.Close()
	err := <-ended
	if err != nil && stderr.String() != "" {
		return errors.New(stderr.String())
	}
	return cmp.Or(parseErr, err)
}

type journalEntry struct {
	record
	fromSystemd bool
	// dropped counts the messages that journald says it suppressed.
	dropped int64
	// cut is set if a field was too long to keep whole.
	cut bool
}

func (e *journalEntry) set(name string, value []byte) {
	switch name {
	case "__MONOTONIC_TIMESTAMP":
		// Entries often share a microsecond. Nanoseconds leave room to tell them apart.
		microseconds, _ := parseCount(value)
		e.position = microseconds*1000 + 1
	case "__REALTIME_TIMESTAMP":
		microseconds, _ := strconv.ParseInt(string(value), 10, 64)
		e.at = time.UnixMicro(microseconds)
	case "MESSAGE":
		e.text = append(e.text[:0], bytes.TrimSpace(value)...)
	case "SYSLOG_IDENTIFIER":
		e.identifier = append(e.identifier[:0], value...)
	case "_SYSTEMD_UNIT":
		e.unit = append(e.unit[:0], value...)
	case "UNIT":
		e.aboutUnit = append(e.aboutUnit[:0], value...)
	case "_PID":
		e.fromSystemd = string(value) == "1"
	case "N_DROPPED":
		e.dropped, _ = parseCount(value)
	}
}

// readExport reads the journal's export format, in which an empty line ends an
// entry. A field is NAME=value on a line or, if the value is not plain text,
// NAME on a line and then a 64-bit length, the value and a newline.
func readExport(r io.Reader, visit func(*journalEntry)) error {
	input := bufio.NewReaderSize(r, maxLine)
	var e journalEntry
	for {
		line, err := input.ReadSlice('\n')
		name, value, plain := bytes.Cut(line, []byte{'='})
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, bufio.ErrBufferFull):
			e.set(string(name), value)
			e.cut = true
			for errors.Is(err, bufio.ErrBufferFull) {
				_, err = input.ReadSlice('\n')
			}
		case err != nil:
			return err
		case plain:
			e.set(string(name), value[:len(value)-1])
		case len(line) > 1:
			if err := e.readBinary(string(line[:len(line)-1]), input); err != nil {
				return fmt.Errorf("journalctl's output: %w", err)
			}
		default:
			if !e.fromSystemd { // anyone can set UNIT
				e.aboutUnit = e.aboutUnit[:0]
			}
			visit(&e)
			e = journalEntry{record: record{text: e.text[:0], unit: e.unit[:0], aboutUnit: e.aboutUnit[:0], identifier: e.identifier[:0]}}
			runtime.Gosched() // the agent has one processor, and a storm must not keep it
		}
	}
}

func (e *journalEntry) readBinary(name string, input *bufio.Reader) error {
	var header [8]byte
	if _, err := io.ReadFull(input, header[:]); err != nil {
		return err
	}
	length := binary.LittleEndian.Uint64(header[:])
	value, err := input.Peek(int(min(length, maxLine)))
	if err != nil {
		return err
	}
	e.set(name, value)
	e.cut = e.cut || length > maxLine
	_, err = input.Discard(int(length) + 1)
	return err
}
