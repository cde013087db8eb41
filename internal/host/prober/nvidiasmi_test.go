package prober

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/model/probe"
)

// standInSmi answers from the files in its first argument: one for each field
// that the driver knows, with a line for each GPU.
const standInSmi = `cd "$0"; echo "$1" >>calls
case $1 in --query-remapped-rows=*) cd remaps 2>/dev/null || exit 2 ;; esac
fields=$(echo "${1#*=}" | tr , ' ')
for f in $fields; do
	[ -e $f ] || { echo "Field \"$f\" is not a valid field to query."; exit 2; }
done
paste -d, $fields | sed 's/,/, /g'`

var soundGPU = gpuRow{
	busField: "00000000:3B:00.0", driverField: "590.44", eccField: "0", retiredField: "[N/A]", remapPendingField: "No", remapFailedField: "No",
	recoveryField: "None", slowdownField: "Not Active", fabricField: "Completed", fabricStatusField: "Success",
}

// driver returns a prober of two GPUs, the second of which has these values. "-" is a field that the driver lacks.
func driver(t *testing.T, changes gpuRow) (p Prober, dir string) {
	dir = t.TempDir()
	second := maps.Clone(soundGPU)
	second[busField] = "00000008:0A:00.0"
	maps.Copy(second, changes)
	for field, value := range second {
		if value != "-" {
			must(t, os.WriteFile(filepath.Join(dir, field), []byte(soundGPU[field]+"\n"+value+"\n"), 0o644))
		}
	}
	return For(probe.NvidiaSmi{Command: []string{"sh", "-c", standInSmi, dir}}), dir
}

func TestAGPUThatFailsAndIsNoLongerListedIsNotMended(t *testing.T) {
	p, dir := driver(t, gpuRow{eccField: "2"})
	host := Host{Past: probe.Past{Notes: p.Run(t.Context(), Host{}).Notes}}
	for field, value := range soundGPU {
		must(t, os.WriteFile(filepath.Join(dir, field), []byte(value+"\n"), 0o644))
	}
	equal(t, "GPU at 0008:0a:00.0 failed, and is gone; if that is meant, run `muster clear`", p.Run(t.Context(), host).Message)
	mended, _ := driver(t, nil)
	equal(t, probe.Outcome{State: probe.Passing, Message: "no fault in 2 GPUs", Notes: probe.NoNotes}, mended.Run(t.Context(), host))
}

func TestNvidiaSmiJudgesEachGPU(t *testing.T) {
	nothing := gpuRow{}
	for _, field := range healthFields {
		nothing[field] = "[N/A]"
	}
	for _, c := range []struct {
		changes gpuRow
		state   probe.State
		message string
	}{
		{nil, probe.Passing, "no fault in 2 GPUs"},
		{gpuRow{eccField: "[Not Supported]", remapPendingField: "", fabricField: "N/A", fabricStatusField: "N/A"}, probe.Passing, "memory errors are not reported"},
		{gpuRow{eccField: "2"}, probe.Failing, "GPU at 0008:0a:00.0 has 2 uncorrected memory errors"},
		{gpuRow{retiredField: "Yes"}, probe.Failing, "retire a page"},
		{gpuRow{remapPendingField: "Yes"}, probe.Failing, "needs a reset to remap"},
		{gpuRow{remapFailedField: "Yes"}, probe.Failing, "failed to remap"},
		{gpuRow{recoveryField: "Drain and Reset"}, probe.Failing, `recovery action "Drain and Reset"`},
		{gpuRow{slowdownField: "Active"}, probe.Failing, "slowed"},
		{gpuRow{fabricStatusField: "Insufficient Resources"}, probe.Failing, "fabric did not start"},
		{gpuRow{slowdownField: "[GPU requires reset]"}, probe.Failing, "needs a reset"},
		{gpuRow{eccField: "[GPU is lost]"}, probe.Failing, "is lost"},
		{gpuRow{eccField: "[Unknown Error]"}, probe.Unknown, "[Unknown Error]"},
		{gpuRow{eccField: "[Unknown Error]", remapFailedField: "Yes"}, probe.Failing, "failed to remap"},
		{gpuRow{eccField: "many"}, probe.Unknown, `is "many"`},
		{gpuRow{slowdownField: "Perhaps"}, probe.Unknown, `is "Perhaps"`},
		{gpuRow{eccField: "0,0"}, probe.Unknown, "reports nothing"},
		{nothing, probe.Unknown, "GPU at 0008:0a:00.0 reports nothing of its health"},
	} {
		p, _ := driver(t, c.changes)
		if got := p.(*nvidiaSmiProber).judge(t.Context(), Host{}, false); got.State != c.state || !strings.Contains(got.Message, c.message) {
			t.Errorf("%v is %s: %q; want %s: %q", c.changes, got.State, got.Message, c.state, c.message)
		}
	}
}

func TestAFabricGetsTimeToStartAfterABoot(t *testing.T) {
	p, _ := driver(t, gpuRow{fabricField: "In Progress", fabricStatusField: "N/A"})
	equal(t, probe.Undecided, p.(*nvidiaSmiProber).judge(t.Context(), Host{}, true).State)
	equal(t, probe.Failing, p.(*nvidiaSmiProber).judge(t.Context(), Host{}, false).State)
}

func TestNvidiaSmiOnAnOldDriverAndAfterItsUpgrade(t *testing.T) {
	p, dir := driver(t, gpuRow{remapPendingField: "-", remapFailedField: "-", recoveryField: "-", fabricField: "-", fabricStatusField: "-"})
	write := func(name, text string) { must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644)) }
	wantRun(t, p, probe.Passing, "2 GPUs")

	must(t, os.Mkdir(filepath.Join(dir, "remaps"), 0o755))
	write("remaps/gpu_bus_id", "00000000:3B:00.0\n")
	write("remaps/"+remapPendingField, "1\n")
	write("remaps/"+remapFailedField, "0\n")
	write("calls", "")
	wantRun(t, p, probe.Failing, "GPU at 0000:3b:00.0 needs a reset to remap")
	calls, err := os.ReadFile(filepath.Join(dir, "calls"))
	must(t, err)
	equal(t, 2, strings.Count(string(calls), "\n"))

	write(driverField, "570.1\n570.1\n")
	write(recoveryField, "None\nReboot\n")
	wantRun(t, p, probe.Failing, `"Reboot"`)
}

func TestNvidiaSmiThatFails(t *testing.T) {
	for _, c := range []struct {
		output  string
		exit    int
		state   probe.State
		message string
	}{
		{"Unable to determine the device handle for GPU3: 0000:5D:00.0: Unknown Error", 255, probe.Failing, "a GPU is lost: Unable to determine the device handle for GPU3"},
		{"Unable to determine the device handle for GPU0: Insufficient Permissions", 4, probe.Unknown, "Permissions"},
		{"", 15, probe.Failing, "fallen off the bus"},
		{"", 8, probe.Failing, "power cable"},
		{"Failed to initialize NVML: Driver/library version mismatch", 18, probe.Unknown, "version mismatch"},
		{"No devices were found", 6, probe.Unknown, "No devices"},
		{`Field "pci.bus_id" is not a valid field to query.`, 2, probe.Unknown, "not a valid field"},
		{`Field "fabric.state" is not a valid field to query.`, 2, probe.Unknown, "not a valid field"},
		{"", 0, probe.Unknown, "lists no GPU"},
	} {
		wantRun(t, For(probe.NvidiaSmi{Command: []string{"sh", "-c", fmt.Sprintf("echo '%s'; exit %d", c.output, c.exit)}}), c.state, c.message)
	}
	wantRun(t, For(probe.NvidiaSmi{Command: []string{"/no/nvidia-smi"}}), probe.Unknown, "no such file")
}

func TestNvidiaSmiThatHangsIsKilled(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	equal(t, probe.Unknown, For(probe.NvidiaSmi{Command: []string{"sh", "-c", "sleep 600"}}).Run(ctx, Host{}).State)
}

func FuzzNvidiaSmiOutput(f *testing.F) {
	f.Add("WARNING: infoROM is corrupted at gpu 0000:3B:00.0\n00000000:3B:00.0, 0, No, No, [N/A], None, Active, Completed, Success\r\n")
	f.Add("000000000000:00:00.0,,,,,,,,")
	f.Fuzz(func(t *testing.T, output string) {
		for _, g := range parseGPURows(output, append([]string{busField}, healthFields...)) {
			var found findings
			g.judge(&found)
			for _, text := range append(found.faults, found.doubts...) {
				if !strings.HasPrefix(text, "GPU at ") {
					t.Errorf("%q names no GPU", text)
				}
			}
		}
	})
}
