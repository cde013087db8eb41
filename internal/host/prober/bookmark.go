package prober

import (
	"hash/crc32"
	"io"
	"time"

	"github.com/muster/muster/internal/model/probe"
)

// checksumBefore is of the bytes that lead up to an offset.
func checksumBefore(file io.ReaderAt, offset int64) uint32 {
	return crc32.ChecksumIEEE(bytesBefore(file, offset, fingerprint))
}

func checksumOfHead(file io.ReaderAt, offset int64) uint32 {
	return checksumBefore(file, min(offset, fingerprint))
}

// resume reads what was written before this reader began, for the watches that
// have a bookmark from then. Those with one bookmark share one reading.
func (f *fileReader) resume(file openLog, out *dispatcher) {
	byStart := map[int64][]Watch{}
	for _, w := range out.watches {
		from := w.Listener.Resume()
		switch {
		case from.At.IsZero() || checksumBefore(file, f.began.Offset) != f.began.Tail:
		case checksumBefore(file, from.Offset) == from.Tail:
			byStart[from.Offset] = append(byStart[from.Offset], w)
		case checksumOfHead(file, from.Offset) == from.Head:
			f.tail.edited = time.Now() // nothing tells its new lines from its old
		default: // it was rotated, so all of it is later than the bookmark
			byStart[0] = append(byStart[0], w)
		}
	}
	for start, watches := range byStart {
		missed, _ := f.stream.newDispatcher(watches) // out has them too
		lines := splitter{cut: func() { missed.lost(1) }, line: f.passTo(missed)}
		buffer := make([]byte, readSize)
		for start < f.began.Offset {
			f.tail.stuck.Reset(stuckTime)
			n, err := file.ReadAt(buffer[:min(readSize, f.began.Offset-start)], start)
			f.tail.noteTime()
			if lines.write(buffer[:n]); err != nil {
				break
			}
			start += int64(n)
		}
	}
}

// mark tells the watches how far the file has been read. One that is still in
// its delay hears nothing, or a restart would count the lines that it ignores.
func (f *fileReader) mark(file io.ReaderAt, out *dispatcher) {
	t := &f.tail
	at := probe.Bookmark{Offset: t.offset, Head: checksumOfHead(file, t.offset), Tail: crc32.ChecksumIEEE(t.lastBytes), At: t.readAt, Edited: t.edited}
	for _, w := range out.watches {
		if t.readSinceBoot >= w.Log.Selection.Delay {
			w.Listener.Reached(at)
		}
	}
}
