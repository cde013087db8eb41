package prober

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/probe"
)

type sysfsProber probe.Sysfs

// A reading is the value in one file.
type reading struct{ path, value string }

func (p sysfsProber) Run(_ context.Context, host Host) probe.Outcome {
	sys, err := host.openSys()
	if err != nil {
		return unknown(err)
	}
	defer sys.close()
	paths, err := sys.glob(p.Path)
	if err != nil {
		return unknown(withAdvice(err))
	}

	run := newRoll(host.Past, p.name(p.Path))
	var readings []reading
	for _, file := range paths {
		value, err := p.read(sys, file)
		switch {
		case absent(err):
			continue
		case errors.Is(err, errNoValue):
			run.unread = append(run.unread, file)
		case err != nil:
			run.unread = append(run.unread, file)
			run.doubt("%v", withAdvice(err))
		default:
			readings = append(readings, reading{file, value})
		}
		run.present = append(run.present, file)
	}
	for _, r := range readings {
		p.judge(r, run)
	}
	if p.Within > 0 {
		p.judgeRises(host, readings, run)
	}
	return run.outcome(p.describe(readings, run.unread))
}

// errNoValue is for a file that is not to be read now, or says that it has no value.
var errNoValue = errors.New("no value")

func (p sysfsProber) read(sys *sysTree, file string) (string, error) {
	if err := p.mayRead(sys, file); err != nil {
		return "", err
	}
	text, err := sys.read(file)
	// The first is how an interface that is set down answers, and the second a port with no counters.
	if errors.Is(err, syscall.EINVAL) || strings.HasPrefix(text, "N/A") {
		return "", errNoValue
	}
	if err != nil || p.Field == "" {
		return text, err
	}
	value, ok := valueOf(text, p.Field)
	if !ok {
		return "", fmt.Errorf("%s has no line %s: %.60q", file, p.Field, text)
	}
	return value, nil
}

// mayRead keeps a probe from disturbing the hardware, and a wildcard from
// matching the virtual functions that pods take, reset and give back.
func (p sysfsProber) mayRead(sys *sysTree, file string) error {
	if strings.HasPrefix(path.Base(file), "aer_") { // the kernel counts these itself
		return nil
	}
	if !sys.has(file) {
		return syscall.ENOENT
	}
	device, netInterface := ownersOf(file)
	if device == "" {
		return nil
	}
	// Each pod brings a virtual interface, and noting its counter would be a write to the Node.
	if p.Within > 0 && strings.HasPrefix(p.Path, "class/net/*/") && !sys.has(device) {
		return syscall.ENOENT
	}
	if facts.IsGlob(p.Path) && sys.isVirtualFunction(device) {
		return syscall.ENOENT
	}
	if facts.IsGlob(p.Path) && netInterface != "" && representor.MatchString(sys.try(netInterface+"/phys_port_name")) {
		return syscall.ENOENT
	}
	if sys.asleep(device) && !strings.Contains(file, "/power") {
		return errNoValue
	}
	// On a port that firmware keeps for itself, each read of a counter logs an error.
	if dir := path.Dir(file); strings.HasSuffix(dir, "counters") && strings.Contains(dir, "/ports/") && !sys.portIsActive(path.Dir(dir)) {
		return errNoValue
	}
	return nil
}

// ownersOf returns the directories of the device and the network interface
// that a file belongs to, or "" for none.
func ownersOf(file string) (device, netInterface string) {
	parts := strings.Split(file, "/")
	for i := range len(parts) - 1 {
		dir := func() string { return strings.Join(parts[:i+1], "/") }
		switch {
		case i == 2 && parts[0] == "class", i == 1 && parts[0] == "block":
			device = dir() + "/device"
		case i == 3 && parts[0] == "bus", isPCIAddress(parts[i]):
			device = dir()
		}
		if i > 0 && parts[i-1] == "net" {
			netInterface = dir()
		}
	}
	return device, netInterface
}

// name is how a message calls a file's value.
func (p sysfsProber) name(file string) string { return strings.TrimSpace(file + " " + p.Field) }

func (p sysfsProber) judge(r reading, run *roll) {
	if len(p.Equals) > 0 && !slices.Contains(p.Equals, r.value) {
		run.fail(r.path, "%s is %.80q, not %s", p.name(r.path), r.value, strings.Join(p.Equals, " or "))
		return
	}
	if p.Min == nil && p.Max == nil {
		return
	}
	switch n, ok := leadingNumber(r.value); {
	case !ok:
		run.doubt("%s is %.80q, which is not a number", p.name(r.path), r.value)
		run.unread = append(run.unread, r.path)
	case p.Min != nil && n < *p.Min:
		run.fail(r.path, "%s is %.80s, below %s", p.name(r.path), r.value, decimal(*p.Min))
	case p.Max != nil && n > *p.Max:
		run.fail(r.path, "%s is %.80s, above %s", p.name(r.path), r.value, decimal(*p.Max))
	}
}

func decimal(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

// leadingNumber reads the number in "400 Gb/sec (4X NDR)", "4: ACTIVE", "8.0 GT/s" or "0x1f".
func leadingNumber(text string) (float64, bool) {
	word, _, _ := strings.Cut(text, " ")
	word = strings.TrimSuffix(word, ":")
	if hex, ok := strings.CutPrefix(word, "0x"); ok {
		n, err := strconv.ParseUint(hex, 16, 64)
		return float64(n), err == nil
	}
	n, err := strconv.ParseFloat(word, 64)
	return n, err == nil && !math.IsNaN(n) && !math.IsInf(n, 0)
}

// describe is the outcome if nothing is amiss. It gives no numbers that may
// move, since each new message is a write to the Node.
func (p sysfsProber) describe(readings []reading, unread []string) probe.Outcome {
	switch {
	case len(readings) > 0:
		return judge(true, "%s: as expected in %s", p.name(p.Path), counted(len(readings), "file"))
	case len(unread) > 0:
		return lacking(p.Optional, "/sys/"+p.Path+" matches only devices that are asleep, down or without a value")
	}
	return lacking(p.Optional, "nothing matches /sys/"+p.Path)
}
