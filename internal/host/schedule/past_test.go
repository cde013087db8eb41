package schedule

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/host/prober"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/probe"
)

// A noter takes a second to note what it is given, and answers with its last notes.
type noter struct{ notes probe.Notes }

func (noter) Kind() string { return "noter" }

func (n noter) Run(_ context.Context, host prober.Host) probe.Outcome {
	time.Sleep(time.Second)
	return probe.Outcome{State: check.Passing, Message: string(host.Past.Notes), Notes: n.notes}
}

func withPast(p probe.Probe, past probe.Past) check.Spec {
	s := spec("a", p)
	s.SuccessThreshold, s.Past = 1, &past
	return s
}

func TestAProbeGetsItsNotesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := withPast(noter{"new"}, probe.Past{Notes: "stored", Accept: true})
		r, reports := start(t, s)
		advance(time.Second)
		equal(t, "stored", r.Results()["a"].Message)
		equal(t, &probe.Past{Notes: "new"}, r.Results()["a"].Past)

		// A decision that was made before the run takes nothing back.
		r.Start(t.Context(), []check.Spec{s})
		r.Recall([]check.Spec{s})
		advance(5 * interval)
		equal(t, "new", r.Results()["a"].Message)
		equal(t, 1, reports.Load())
	})
}

func TestANewEraDiscardsTheRunInProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := start(t, withPast(noter{"new"}, probe.Past{Notes: "old"}))
		r.Recall([]check.Spec{withPast(noter{"new"}, probe.Past{Notes: "afresh", Era: 1})})
		advance(time.Second)
		equal(t, check.Undecided, r.Results()["a"].State)
		advance(time.Second)
		equal(t, "afresh", r.Results()["a"].Message)
	})
}

func TestAVerdictFromBeforeThePastCameStandsUnlessThereWereNotes(t *testing.T) {
	for notes, want := range map[probe.Notes]check.State{"": check.Passing, "stored": check.Undecided} {
		synctest.Test(t, func(t *testing.T) {
			s := withPast(noter{probe.NoNotes}, probe.Past{Notes: notes, Era: 1})
			r, _ := start(t, withoutPast(s))
			advance(time.Second)
			r.Recall([]check.Spec{s})
			equal(t, want, r.Results()["a"].State)
			advance(2 * interval)
			equal(t, &probe.Past{Era: 1}, r.Results()["a"].Past)
		})
	}
}

func TestNotesAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := start(t, withPast(noter{probe.Notes(make([]byte, probe.MaxNotes+1))}, probe.Past{Notes: "old"}))
		advance(2*interval + time.Second)
		equal(t, check.Unknown, r.Results()["a"].State)
		equal(t, "old", r.Results()["a"].Past.Notes)
	})
}

// Without its past it would pass, and so lift the taint of a machine that has lost a card.
func TestDevicesWaitsForItsPast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, reports := start(t, spec("a", probe.Devices{}))
		advance(10 * interval)
		equal(t, check.Undecided, r.Results()["a"].State)
		equal(t, 0, reports.Load())
	})
}

func TestAFileInSysThatHangsLeavesItsCheckUnknown(t *testing.T) {
	r := NewRunner(func(string, check.Result) {})
	r.HostRoot = t.TempDir()
	stuck := filepath.Join(r.HostRoot, "sys", "stuck")
	must(t, os.Mkdir(filepath.Dir(stuck), 0o755))
	must(t, syscall.Mkfifo(stuck, 0o644))
	s := spec("a", probe.Sysfs{Path: "stuck", Equals: []string{"up"}})
	s.Timeout = 10 * time.Millisecond
	r.Once(t.Context(), []check.Spec{s})
	equal(t, check.Unknown, r.Results()["a"].State)

	writer, err := os.OpenFile(stuck, os.O_RDWR, 0) // which lets the read end
	must(t, err)
	must(t, writer.Close())
}
