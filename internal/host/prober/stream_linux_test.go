package prober

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/model/probe"
)

// A following is a Stream that is being followed for one Log.
type following struct {
	*recorder
	t    *testing.T
	stop func()
}

func follow(t *testing.T, s *Stream, log probe.Log) following {
	ctx, cancel := context.WithCancel(t.Context())
	var reader sync.WaitGroup
	f := following{new(recorder), t, func() { cancel(); reader.Wait() }}
	reader.Go(func() { s.Follow(ctx, []Watch{{log, f.recorder}}) })
	t.Cleanup(f.stop)
	return f
}

func (f following) awaitLive() following {
	f.t.Helper()
	eventually(f.t, "it catches up", func() bool { return f.now().live })
	return f
}

func (f following) awaitError(text string) {
	f.t.Helper()
	eventually(f.t, "it says "+text, func() bool { return strings.Contains(fmt.Sprint(f.now().err), text) })
}

// awaitLines waits for the last of lines, and wants to have heard exactly those.
func (f following) awaitLines(lines ...string) {
	f.t.Helper()
	eventually(f.t, fmt.Sprintf("it hears %.80q", lines), func() bool { return slices.Contains(f.now().lines(), lines[len(lines)-1]) })
	equal(f.t, lines, f.now().lines())
}

func (h heard) positions() (positions []int64) {
	for _, m := range h.matches {
		positions = append(positions, m.Position)
	}
	return positions
}

func appendTo(t *testing.T, path, text string) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	must(t, err)
	defer file.Close()
	_, err = file.WriteString(text)
	must(t, err)
}

func appLog(t *testing.T, files map[string]string) (s *Stream, path string) {
	host := hostWith(t, files)
	return NewStream(host, probe.Source{Kind: probe.LogFile, Path: "/var/log/app.log"}), filepath.Join(host.Root, "var/log/app.log")
}

func TestALogFileIsFollowedFromItsEndThroughRotation(t *testing.T) {
	s, path := appLog(t, map[string]string{"var/log/app.log": "bad before\n"})
	f := follow(t, s, probe.Log{Pattern: `^bad.*\w$`}).awaitLive()
	var want []string
	expect := func(line string) {
		t.Helper()
		want = append(want, line)
		f.awaitLines(want...)
	}
	appendTo(t, path, "good\nbad windows\r\nbad in ")
	expect("bad windows")
	appendTo(t, path, "halves\n")
	expect("bad in halves")

	must(t, os.Rename(path, path+".1"))
	appendTo(t, path, "")
	appendTo(t, path+".1", "bad after the rename\n")
	expect("bad after the rename")
	appendTo(t, path, "bad new file\n")
	expect("bad new file")

	must(t, os.WriteFile(path, []byte("bad truncated, and longer than it was\n"), 0o644))
	expect("bad truncated, and longer than it was")
	must(t, os.WriteFile(path, []byte(strings.Repeat("\x00", 3*maxLine)+"bad after a hole\n"), 0o644))
	expect("bad after a hole")

	must(t, os.Remove(path))
	appendTo(t, path, "bad again\n")
	expect("bad again")
	if positions := f.now().positions(); !slices.IsSorted(positions) || len(slices.Compact(positions)) != len(want) {
		t.Errorf("positions do not rise: %v", positions)
	}
}

func TestALogFileMayBeALinkThatMoves(t *testing.T) {
	s, path := appLog(t, map[string]string{"var/log/app.log": "->/data/first", "data/first": "", "data/second": "bad 2\n"})
	f := follow(t, s, probe.Log{Pattern: "bad"}).awaitLive()
	appendTo(t, filepath.Join(path, "../../../data/first"), "bad 1\n")
	f.awaitLines("bad 1")
	must(t, os.Symlink("/data/second", path+".new"))
	must(t, os.Rename(path+".new", path))
	f.awaitLines("bad 1", "bad 2")
}

func TestALogFileThatComesLateIsReadFromItsStart(t *testing.T) {
	s, path := appLog(t, map[string]string{"var/log/other": ""})
	f := follow(t, s, probe.Log{Pattern: "bad"})
	f.awaitError("no such file")
	appendTo(t, path, "bad\n")
	f.awaitLive().awaitLines("bad")
}

func TestALogFileKeepsItsPlaceAcrossAReload(t *testing.T) {
	s, path := appLog(t, map[string]string{"var/log/app.log": ""})
	f := follow(t, s, probe.Log{Pattern: "bad"}).awaitLive()
	appendTo(t, path, "bad 1\n")
	f.awaitLines("bad 1")
	f.stop()
	appendTo(t, path, "bad 2\n")
	follow(t, s, probe.Log{Pattern: "bad"}).awaitLines("bad 2")
}

func TestALogFileIsReadOnFromABookmark(t *testing.T) {
	old := strings.Repeat("good\n", fingerprint) + "bad 0\n"
	for name, c := range map[string]struct {
		before, after string
		want          []string
	}{
		"unchanged": {old, old, nil},
		"added to":  {old, old + "bad 1\n" + old, []string{"bad 1", "bad 0"}},
		"empty":     {"", "bad 1\n", []string{"bad 1"}},
		"rotated":   {old, "bad 1\n", []string{"bad 1"}},
		"edited":    {old, old[5:], nil},
	} {
		t.Run(name, func(t *testing.T) {
			s, path := appLog(t, map[string]string{"var/log/app.log": c.before})
			first := follow(t, s, probe.Log{Pattern: "bad"}).awaitLive()
			first.stop()
			must(t, os.WriteFile(path, []byte(c.after), 0o644))

			f := follow(t, NewStream(s.host, s.source), probe.Log{Pattern: "bad"}).awaitLive()
			f.update(func(h *heard) { h.from = first.now().reached })
			appendTo(t, path, "good\n")
			eventually(t, "it takes the bookmark", func() bool { return f.now().from.At.IsZero() })
			appendTo(t, path, "bad, the last\n")
			f.awaitLines(append(c.want, "bad, the last")...)
			equal(t, name == "edited", !f.now().reached.Edited.IsZero())
		})
	}
}

func TestALogFileHasABookmarkWhileMissingAndNoneInItsDelay(t *testing.T) {
	s, path := appLog(t, map[string]string{"var/log/other": ""})
	f := follow(t, s, probe.Log{Pattern: "bad"})
	f.awaitError("no such file")
	f.stop()
	equal(t, false, f.now().reached.At.IsZero())

	appendTo(t, path, "bad\n")
	f = follow(t, s, probe.Log{Pattern: "bad", Selection: probe.Selection{Delay: SinceBoot() + time.Hour}}).awaitLive()
	equal(t, true, f.now().reached.At.IsZero())
}

func TestAnEndlessLineAndBinaryBytesAreBounded(t *testing.T) {
	s, path := appLog(t, map[string]string{"var/log/app.log": ""})
	f := follow(t, s, probe.Log{Pattern: "bad"}).awaitLive()
	appendTo(t, path, "bad"+strings.Repeat("x", 4<<20)+"bad\nbad \xff\x1b[2J\n")
	f.awaitLines("bad"+strings.Repeat("x", probe.MaxMessage-3), "bad \ufffd\\x1b[2J")
	equal(t, 1, f.now().lost)
	lines := splitter{line: func([]byte) {}, cut: func() {}}
	for range 100 {
		lines.write(make([]byte, readSize))
		lines.write(bytes.Repeat([]byte{'x'}, readSize))
	}
	if held := cap(lines.partial); held > 2*maxLine {
		t.Errorf("it holds %d bytes", held)
	}
}

func TestAnEditedLogIsNotReadAgain(t *testing.T) {
	for _, edit := range [][]string{{"-i", "s/good/fine/"}, {"-i", "/good/d"}, {"-i.bak", "1i header"}, {"-i", "/bad 1/d"}, {"-i", "s/bad 0/bad, once/"}} {
		t.Run(strings.Join(edit, " "), func(t *testing.T) {
			t.Parallel()
			s, path := appLog(t, map[string]string{"var/log/app.log": "bad 0\ngood\n"})
			f := follow(t, s, probe.Log{Pattern: "bad"}).awaitLive()
			appendTo(t, path, "good\nbad 1\n")
			f.awaitLines("bad 1")
			must(t, exec.CommandContext(t.Context(), "sed", append(edit, path)...).Run())
			appendTo(t, path, "bad 2\ngood, at last\n")
			f.awaitLines("bad 1", "bad 2")
		})
	}
}

func TestALineThatComesAgainInANewFileIsNew(t *testing.T) {
	for name, script := range map[string]string{
		"rotated":                      "mv app.log app.log.1; echo bad >app.log",
		"deleted":                      "rm app.log; echo bad >app.log",
		"deleted, and moved in":        "echo bad >new; rm app.log; mv new app.log",
		"copied, and added to":         "cp app.log new; echo bad >>new; mv new app.log",
		"turned into a link":           "echo bad >today; ln -s today new; mv new app.log",
		"in a directory that is new":   "mv ../log ../old; mkdir $PWD; echo bad >$PWD/app.log",
		"in a directory that is moved": "mkdir ../new; echo bad >../new/app.log; mv ../log ../old; mv ../new $PWD",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, path := appLog(t, map[string]string{"var/log/app.log": ""})
			f := follow(t, s, probe.Log{Pattern: "bad"}).awaitLive()
			appendTo(t, path, "bad\n")
			f.awaitLines("bad")
			change := exec.CommandContext(t.Context(), "sh", "-ec", script)
			change.Dir = filepath.Dir(path)
			must(t, change.Run())
			appendTo(t, path, "bad, the last\n")
			f.awaitLines("bad", "bad", "bad, the last")
		})
	}
}

func TestALinkThatIsTurnedToAnEmptyFileIsFollowed(t *testing.T) {
	t.Parallel()
	s, path := appLog(t, map[string]string{"var/log/app.log": "->/data/monday", "data/monday": "", "data/tuesday": ""})
	f := follow(t, s, probe.Log{Pattern: "bad"}).awaitLive()
	must(t, os.Symlink("/data/tuesday", path+".new"))
	must(t, os.Rename(path+".new", path))
	appendTo(t, filepath.Join(path, "../../../data/monday"), "bad 1\n")
	f.awaitLines("bad 1")
	appendTo(t, filepath.Join(path, "../../../data/tuesday"), "bad 2\n")
	f.awaitLines("bad 1", "bad 2")
}

// Like a write from another NFS client, one through a mapping makes no event.
func TestAWriteThatInotifyMissesIsSeen(t *testing.T) {
	t.Parallel()
	s, path := appLog(t, map[string]string{"var/log/app.log": "yes\n"})
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	must(t, err)
	defer file.Close()
	mapped, err := syscall.Mmap(int(file.Fd()), 0, 4, syscall.PROT_WRITE, syscall.MAP_SHARED)
	must(t, err)
	f := follow(t, s, probe.Log{Pattern: "bad"}).awaitLive()
	copy(mapped, "bad\n")
	f.awaitLines("bad")
	must(t, syscall.Munmap(mapped))
}

func TestAPipeThatHasGoneIsUnreadable(t *testing.T) {
	t.Parallel()
	s, path := appLog(t, map[string]string{"var/log/other": ""})
	must(t, syscall.Mkfifo(path, 0o600))
	f := follow(t, s, probe.Log{Pattern: "bad"}).awaitLive()
	must(t, os.Remove(path))
	f.awaitError("no such file")
}

func TestAReaderThatIsStuckSaysSo(t *testing.T) {
	host := hostWith(t, map[string]string{"a.log": "a line\n"})
	synctest.Test(t, func(t *testing.T) {
		var heard recorder
		out, err := new(Stream).newDispatcher([]Watch{{probe.Log{Pattern: "bad"}, &heard}})
		must(t, err)
		ctx, stop := context.WithCancel(t.Context())
		_ = (&tail{host: host, path: "/a.log"}).follow(ctx, out, func([]byte) {
			time.Sleep(stuckTime + 1)
			equal(t, "/a.log has not answered for 20s", fmt.Sprint(heard.now().err))
			stop()
		})
		equal(t, true, heard.now().live)
	})
}

func datedLog(t *testing.T, text string, log probe.Log) (f following, path string) {
	host := hostWith(t, map[string]string{"var/log/messages": text})
	format := &probe.Format{Timestamp: "^.{15}", Layout: time.Stamp, Message: "app: (.*)"}
	log.Selection = probe.Selection{Buffer: 2, Lookback: time.Hour}
	return follow(t, NewStream(host, probe.Source{Kind: probe.LogFile, Path: "/var/log/messages", Format: format}), log), filepath.Join(host.Root, "var/log/messages")
}

func TestAFormatThatFitsNoLineMakesTheLogUnreadable(t *testing.T) {
	dated, undated := time.Now().Format(time.Stamp)+" other: a\n", time.Now().Format(time.RFC3339)+" app: a\n"
	f, path := datedLog(t, "\n", probe.Log{Pattern: "bad"})
	f.awaitLive()
	appendTo(t, path, undated)
	f.awaitError("no date that fits the monitor's timestamp `^.{15}`")
	appendTo(t, path, dated+strings.Repeat("  at a stack trace\n", 100))
	f.awaitLive()
	appendTo(t, path, strings.Repeat(undated, 1000)) // as after an upgrade of the logger
	f.awaitError("no date")
}

func TestLinesThatAFormatSkipsTakeNoPlaceInTheBuffer(t *testing.T) {
	soon := time.Now().Add(time.Minute).Format(time.Stamp)
	others := strings.Repeat(soon+" other: a\n", 50)
	text := soon + " app: it began\n" + others + soon + " app: failed\n"
	for _, pattern := range []string{`began\nfailed`, `it began\n\w+`} { // whichever line has the word that is looked for
		f, _ := datedLog(t, text, probe.Log{Pattern: pattern})
		f.awaitLines("it began\nfailed")
	}
}

func TestADatedFileIsReadFromItsStartAndTheSameEachTime(t *testing.T) {
	stamp := func(age time.Duration) string { return time.Now().Add(-age).Format(time.Stamp) }
	soon := stamp(-time.Minute) // later than boot, however recent that was
	host := hostWith(t, map[string]string{"var/log/messages": stamp(time.Hour) + " app: bad old\n" +
		soon + " app: bad 1\n" + soon + " app: bad, says audit\n" + "no date at all. app: bad\n" + soon + " other: bad\n" + soon + " app: bad 2\n"})
	source := probe.Source{Kind: probe.LogFile, Path: "/var/log/messages", Format: &probe.Format{Timestamp: "^.{15}", Layout: time.Stamp, Message: "(app): (.*)", Skip: []string{"audit"}}}
	log := probe.Log{Pattern: "bad.*", Selection: probe.Selection{Buffer: 1, Lookback: 5 * time.Minute}}
	first, second := follow(t, NewStream(host, source), log), follow(t, NewStream(host, source), log)
	first.awaitLines("bad 1", "bad 2")
	second.awaitLines("bad 1", "bad 2")
	at := first.now().matches[0].At
	equal(t, soon, at.Format(time.Stamp))
	equal(t, []int64{at.UnixNano(), at.UnixNano() + 1}, second.now().positions())
}

func TestADateWithNoYearIsInThePastYear(t *testing.T) {
	date := func(year int, month time.Month, day int) time.Time {
		return time.Date(year, month, day, 12, 0, 0, 0, time.UTC)
	}
	equal(t, date(2029, 12, 31), withYear(date(0, 12, 31), date(2030, 1, 1)))
	equal(t, date(2030, 1, 1), withYear(date(0, 1, 1), date(2030, 1, 1)))
	equal(t, date(2029, 12, 31), withYear(date(0, 12, 31), date(2029, 12, 31)))
}

func TestTheKernelLog(t *testing.T) {
	const backlog = "6,7,1000,-;good\n3,8,2000,-,caller=T1;bad; early\n SUBSYSTEM=bad;1\n"
	for _, kind := range []string{"file", "pipe"} {
		t.Run(kind, func(t *testing.T) {
			host := hostWith(t, map[string]string{"dev/null": ""})
			path := filepath.Join(host.Root, "dev/kmsg")
			if kind == "pipe" {
				must(t, syscall.Mkfifo(path, 0o644))
				holder, err := os.OpenFile(path, os.O_RDWR, 0)
				must(t, err)
				defer holder.Close()
			}
			appendTo(t, path, backlog)
			f := follow(t, NewStream(host, probe.Source{Kind: probe.KernelLog}), probe.Log{Pattern: "bad"}).awaitLive()
			equal(t, []string{"bad; early"}, f.now().lines())

			began := time.Now()
			appendTo(t, path, "3,8,2000,-;bad, twice\n3,12,3000,-;bad late\n")
			f.awaitLines("bad; early", "bad late")
			got := f.now()
			equal(t, []int64{9, 13}, got.positions())
			equal(t, 3, got.lost)
			if boot := time.Now().Add(-kernelClock()); got.matches[0].At.Sub(boot).Abs() > patience || got.matches[1].At.Before(began.Add(-patience)) {
				t.Errorf("booted at %v, and got %+v", boot, got.matches)
			}
		})
	}
}

func TestWhatAKernelLogCheckMayLeaveOut(t *testing.T) {
	host := hostWith(t, map[string]string{
		"dev/kmsg":      "3,0,1,-;bad sda\n12,1,2,-;bad, says a program\n3,2,3,-;bad sdq\n" + fmt.Sprintf("3,3,%d,-;bad, lately\n", kernelClock().Microseconds()),
		"sys/block/sdq": "->../devices/platform/host5/session2/block/sdq",
	})
	for _, c := range []struct {
		log  probe.Log
		want []string
	}{
		{probe.Log{Selection: probe.Selection{KernelOnly: true}}, []string{"bad sda", "bad sdq", "bad, lately"}},
		{probe.Log{HostDisks: true}, []string{"bad sda", "bad, says a program", "bad, lately"}},
		{probe.Log{Selection: probe.Selection{Delay: SinceBoot() / 2}}, []string{"bad, lately"}},
	} {
		c.log.Pattern = "bad"
		follow(t, NewStream(host, probe.Source{Kind: probe.KernelLog}), c.log).awaitLines(c.want...)
	}
}

func TestALogPathOfTheDetectorsPodGetsTheHostsInItsMessage(t *testing.T) {
	host := hostWith(t, map[string]string{"var/log/kern.log": "", "var/log/app/out": "", "data/a.log": "", "run/log/journal/a": ""})
	for path, want := range map[string]string{
		"/log/kern.log":          "likely /var/log/kern.log",
		"/host/var/log/kern.log": "likely /var/log/kern.log",
		"/log/app/out":           "likely /var/log/app/out",
		"/rootfs/data/a.log":     "likely /data/a.log",
		"/log/later.log":         "likely /var/log/later.log",
		"/log/journal":           "likely /run/log/journal",
		"/var/log/later.log":     "no such file",
	} {
		source := probe.Source{Kind: probe.LogFile, Path: path, Format: &probe.Format{}}
		if path == "/log/journal" {
			source = probe.Source{Kind: probe.Journal, Path: path}
		}
		follow(t, NewStream(host, source), probe.Log{Pattern: "bad"}).awaitError(want)
	}
}

func TestAHiddenKernelLogNamesTheAccessThatItNeeds(t *testing.T) {
	for _, files := range []map[string]string{{"sys/a": ""}, {"dev/null": ""}} {
		f := follow(t, NewStream(hostWith(t, files), probe.Source{Kind: probe.KernelLog}), probe.Log{Pattern: "bad"})
		f.awaitError("CAP_SYSLOG")
		f.awaitError("host-access")
	}
}

func FuzzKernelRecord(f *testing.F) {
	for _, seed := range []string{
		"6,339,5140900,-;eth0: link up", "4,1,2,c,caller=T1,more;a;b", " DEVICE=b8:0", "6,1,2;", ";", ",,;x", "6,-1,2,-;x", "6,1;x",
		"6,99999999999999999999,2,-;x", "6,1,999999999999999,-;\xff\x00",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		r, ok := parseKernelRecord(line)
		if !ok {
			return
		}
		again, ok := parseKernelRecord(fmt.Appendf(nil, "0,%d,%d,-;%s", r.sequence, r.sinceBoot.Microseconds(), r.text))
		if !ok || r.sequence < 0 || r.sinceBoot < 0 || !bytes.Contains(line, r.text) ||
			again.sequence != r.sequence || again.sinceBoot != r.sinceBoot || !bytes.Equal(again.text, r.text) {
			t.Errorf("%q reads as %+v, and that as %+v", line, r, again)
		}
	})
}

func journalEntryAt(microseconds int, fields ...string) string {
	return fmt.Sprintf("__REALTIME_TIMESTAMP=%d\n__MONOTONIC_TIMESTAMP=%d\n%s\n\n", time.Now().UnixMicro(), microseconds, strings.Join(fields, "\n"))
}

func binaryField(name, value string) string {
	return name + "\n" + string(binary.LittleEndian.AppendUint64(nil, uint64(len(value)))) + value
}

func TestTheJournal(t *testing.T) {
	dir := fakeProgram(t, "journalctl", `case "$*" in
*--follow*) echo "$*" >args; exec tail -c +1 -f entries ;;
*) cat entries ;;
esac`)
	const ours = "_SYSTEMD_UNIT=a.service"
	entries := filepath.Join(dir, "entries")
	appendTo(t, entries, journalEntryAt(1, ours, "MESSAGE=bad 1")+
		journalEntryAt(1, ours, binaryField("MESSAGE", "bad\n\n2"))+
		journalEntryAt(2, "_SYSTEMD_UNIT=b.service", "MESSAGE=bad, of another")+
		journalEntryAt(3, "UNIT=a.service", "_PID=77", "MESSAGE=bad, forged")+
		journalEntryAt(4, "N_DROPPED=40", "MESSAGE=Suppressed 40 messages from a.service")+
		journalEntryAt(5, "N_DROPPED=9", "MESSAGE=Suppressed 9 messages from b.service")+
		journalEntryAt(6, ours, "MESSAGE="+strings.Repeat("x", 3*maxLine))+
		journalEntryAt(7, ours, binaryField("MESSAGE", strings.Repeat("\x01", 3*maxLine)))+
		journalEntryAt(8, "UNIT=a.service", "_PID=1", "MESSAGE=bad 3"))
	f := follow(t, NewStream(Host{}, probe.Source{Kind: probe.Journal}), probe.Log{Pattern: "bad", Selection: probe.Selection{Unit: "a.service"}}).awaitLive()
	equal(t, []string{"bad 1", "bad\n\n2", "bad 3"}, f.now().lines())
	equal(t, []int64{1001, 1002, 8001}, f.now().positions())
	equal(t, 42, f.now().lost)

	appendTo(t, entries, journalEntryAt(9, ours, "MESSAGE=bad 4"))
	f.awaitLines("bad 1", "bad\n\n2", "bad 3", "bad 4")
	args, err := os.ReadFile(filepath.Join(dir, "args"))
	must(t, err)
	if !strings.Contains(string(args), "+ _SYSTEMD_UNIT=a.service + UNIT=a.service _PID=1") {
		t.Errorf("journalctl was not asked for the unit alone: %s", args)
	}
}

func TestAJournalThatCannotBeReadSaysSo(t *testing.T) {
	for script, want := range map[string]string{
		"true": "systemd-journal: it shows no entry",
		"echo 'insufficient permissions' >&2; exit 1":                                 "systemd-journal: insufficient permissions",
		`case "$*" in *--follow*) ;; *) printf '__MONOTONIC_TIMESTAMP=1\n\n' ;; esac`: "journalctl has ended",
	} {
		fakeProgram(t, "journalctl", script)
		f := follow(t, NewStream(Host{}, probe.Source{Kind: probe.Journal}), probe.Log{Pattern: "bad"})
		f.awaitError(want)
		f.stop()
	}
}
