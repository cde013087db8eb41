package prober

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/model/probe"
)

// nvidiaSmiProber remembers which fields the driver lacks, since finding each costs a call.
type nvidiaSmiProber struct {
	probe.NvidiaSmi
	driver      string
	unsupported []string
}

const (
	busField, driverField = "pci.bus_id", "driver_version"
	eccField              = "ecc.errors.uncorrected.volatile.total"
	retiredField          = "retired_pages.pending"
	remapPendingField     = "remapped_rows.pending"
	remapFailedField      = "remapped_rows.failure"
	recoveryField         = "gpu_recovery_action"
	slowdownField         = "clocks_throttle_reasons.hw_slowdown"
	fabricField           = "fabric.state"
	fabricStatusField     = "fabric.status"
)

var healthFields = []string{eccField, retiredField, remapPendingField, remapFailedField, recoveryField, slowdownField, fabricField, fabricStatusField}

// faultyExits are those that blame the hardware. The others are about the driver, or the call.
var faultyExits = map[int]string{
	8: "a GPU's power cable is not attached", 10: "a GPU's interrupts do not arrive",
	14: "a GPU's infoROM is corrupt", 15: "a GPU has fallen off the bus",
}

var (
	invalidField = regexp.MustCompile(`Field "([^"]+)" is not a valid field`)
	lostGPU      = regexp.MustCompile(`Unable to determine the device handle for (?i:gpu).*`)
)

// A gpuRow has one GPU's values, by field.
type gpuRow map[string]string

func (p *nvidiaSmiProber) Run(ctx context.Context, host Host) probe.Outcome {
	return p.judge(ctx, host, host.bootedWithin(settleTime))
}

func (p *nvidiaSmiProber) judge(ctx context.Context, host Host, booting bool) probe.Outcome {
	found := newRoll(host.Past, "")
	gpus := p.queryGPUs(ctx, host, &found.findings)
	awaited := false
	for _, g := range gpus {
		faults := len(found.faults)
		found.present = append(found.present, g.name())
		if g.judge(&found.findings); len(found.faults) > faults {
			found.remember(g.name(), len(gpus))
		}
		switch fault := g.fabricFault(); {
		case fault == "":
		case booting:
			awaited = true
		default:
			found.fault("%s: %s", g.name(), fault)
		}
	}
	if awaited {
		return found.outcome(probe.Outcome{State: probe.Undecided, Message: "the host has just booted, and the GPUs' fabric has not started yet"})
	}
	return found.outcome(judge(true, "no fault in %s%s", counted(len(gpus), "GPU"), unreported(gpus)))
}

func (p *nvidiaSmiProber) queryGPUs(ctx context.Context, host Host, found *findings) []gpuRow {
	fields := slices.DeleteFunc(slices.Clone(healthFields), func(f string) bool { return slices.Contains(p.unsupported, f) })
	fields = append([]string{busField, driverField}, fields...)
	output, err := p.query(ctx, host, "--query-gpu="+strings.Join(fields, ","))
	if bad := invalidField.FindStringSubmatch(output); bad != nil && slices.Contains(fields[2:], bad[1]) {
		p.driver, p.unsupported = "", append(p.unsupported, bad[1])
		return p.queryGPUs(ctx, host, found)
	}
	gpus := parseGPURows(output, fields)
	if len(gpus) > 0 {
		before := p.driver
		if p.driver = gpus[0][driverField]; before != "" && before != p.driver && len(p.unsupported) > 0 {
			p.unsupported = nil // a new driver may have them
			return p.queryGPUs(ctx, host, found)
		}
	}
	blame(output, err, found)
	if len(gpus) == 0 {
		found.doubt("nvidia-smi lists no GPU")
		return nil
	}
	if !slices.Contains(fields, remapPendingField) {
		p.addRemaps(ctx, host, gpus, found)
	}
	return gpus
}

// addRemaps uses the query of its own that older drivers have. The oldest refuse it.
func (p *nvidiaSmiProber) addRemaps(ctx context.Context, host Host, gpus []gpuRow, found *findings) {
	const invalidArgument, unsupported = 2, 3
	output, err := p.query(ctx, host, "--query-remapped-rows=gpu_bus_id,"+remapPendingField+","+remapFailedField)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && (exit.ExitCode() == invalidArgument || exit.ExitCode() == unsupported) {
		return
	}
	if err != nil {
		found.doubt("ask nvidia-smi for remapped rows: %s", cmp.Or(output, err.Error()))
	}
	for _, remaps := range parseGPURows(output, []string{busField, remapPendingField, remapFailedField}) {
		if i := slices.IndexFunc(gpus, func(g gpuRow) bool { return g.name() == remaps.name() }); i >= 0 {
			gpus[i][remapPendingField], gpus[i][remapFailedField] = remaps[remapPendingField], remaps[remapFailedField]
		}
	}
}

func (p *nvidiaSmiProber) query(ctx context.Context, host Host, query string) (string, error) {
	output := head{limit: 64 << 10}
	args := slices.Concat(p.Command, []string{query, "--format=csv,noheader"})
	err := command{args: args, host: host, stdout: &output, stderr: &output}.run(ctx)
	return output.String(), err
}

// blame tells a call that failed for a GPU's fault from one that could not look.
func blame(output string, err error, found *findings) {
	for _, line := range lostGPU.FindAllString(output, -1) {
		if strings.Contains(line, "Permission") {
			found.doubt("%s", line)
		} else {
			found.fault("a GPU is lost: %s", line)
		}
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && faultyExits[exit.ExitCode()] != "" && len(found.faults) == 0 {
		found.fault("%s (nvidia-smi exits %d)", faultyExits[exit.ExitCode()], exit.ExitCode())
	}
	if err != nil {
		line, _, _ := strings.Cut(output, "\n")
		found.doubt("run nvidia-smi: %s", strings.TrimSuffix(err.Error()+": "+line, ": "))
	}
}

// parseGPURows passes over warnings, which come among the rows. A row that does
// not fit the fields gets no values.
func parseGPURows(output string, fields []string) (rows []gpuRow) {
	for line := range strings.Lines(output) {
		cells := strings.Split(line, ",")
		bus := strings.TrimSpace(cells[0])
		if !isPCIAddress(bus) || strings.Contains(bus, " ") {
			continue
		}
		row := gpuRow{busField: bus}
		if len(cells) == len(fields) {
			for i, field := range fields {
				row[field] = strings.TrimSpace(cells[i])
			}
		}
		rows = append(rows, row)
	}
	return rows
}

// name gives the address as the kernel and lspci write it.
func (g gpuRow) name() string {
	address := strings.ToLower(g[busField])
	for len(address) > len("0000:00:00.0") && address[0] == '0' {
		address = address[1:]
	}
	return "GPU at " + address
}

// value returns "" if the GPU has none for the field.
func (g gpuRow) value(field string) string {
	value := g[field]
	if strings.HasPrefix(value, "[") || value == "N/A" || value == "Not Supported" {
		return ""
	}
	return value
}

// answers reports whether any field has this bracketed text in place of a value.
func (g gpuRow) answers(text string) bool {
	return slices.ContainsFunc(healthFields, func(field string) bool { return strings.EqualFold(g[field], text) })
}

func (g gpuRow) judge(found *findings) {
	switch {
	case g.answers("[GPU requires reset]"):
		found.fault("%s needs a reset", g.name())
	case g.answers("[GPU is lost]"):
		found.fault("%s is lost", g.name())
	case g.answers("[Unknown Error]"):
		found.doubt("%s answers [Unknown Error]", g.name())
	case !slices.ContainsFunc(healthFields, func(field string) bool { return g.value(field) != "" }):
		found.doubt("%s reports nothing of its health", g.name())
	}
	if value := g.value(eccField); value != "" {
		if n, err := strconv.ParseUint(value, 10, 31); err != nil {
			found.doubt("%s: %s is %.40q", g.name(), eccField, value)
		} else if n > 0 {
			found.fault("%s has %s", g.name(), counted(int(n), "uncorrected memory error"))
		}
	}
	for _, flag := range []struct{ field, fault string }{
		{remapFailedField, "failed to remap a row of its memory"},
		{remapPendingField, "needs a reset to remap a row of its memory"},
		{retiredField, "needs a reset to retire a page of its memory"},
		{slowdownField, "is slowed by its hardware, for heat or power"},
	} {
		switch value := g.value(flag.field); value {
		case "", "No", "0", "Not Active":
		case "Yes", "1", "Active":
			found.fault("%s %s", g.name(), flag.fault)
		default:
			found.doubt("%s: %s is %.40q", g.name(), flag.field, value)
		}
	}
	if action := g.value(recoveryField); action != "" && action != "None" {
		found.fault("%s needs the recovery action %.40q", g.name(), action)
	}
}

func (g gpuRow) fabricFault() string {
	state, status := g.value(fabricField), g.value(fabricStatusField)
	switch {
	case state == "Not Started" || state == "In Progress":
		return fmt.Sprintf("its fabric is %q; is nvidia-fabricmanager running?", state)
	case state == "Completed" && status != "" && !strings.Contains(strings.ToLower(status), "success"):
		return fmt.Sprintf("its fabric did not start: %.80s", status)
	}
	return ""
}

// unreported says what a pass does not cover.
func unreported(gpus []gpuRow) string {
	if slices.ContainsFunc(gpus, func(g gpuRow) bool { return g.value(eccField) == "" }) {
		return "; memory errors are not reported"
	}
	return ""
}
