package prober

import (
	"fmt"
	"strconv"
	"strings"
)

// A partKind is a kind of hardware, as the notes spell it.
type partKind string

const (
	gpu         partKind = "gpu"
	accelerator partKind = "accel"
	nvSwitch    partKind = "nvswitch"
	networkCard partKind = "nic"
	nvmeDrive   partKind = "nvme"
	pcieSwitch  partKind = "switch"
	ethernet    partKind = "eth"
	infiniBand  partKind = "ib"
	memory      partKind = "memory"
)

var partNouns = map[partKind]string{
	gpu: "GPU", accelerator: "accelerator", nvSwitch: "NVSwitch chip", networkCard: "network card", nvmeDrive: "NVMe drive",
	pcieSwitch: "PCIe switch", ethernet: "Ethernet port", infiniBand: "InfiniBand port", memory: "memory",
}

// isCard reports whether a part of this kind is missed when it is not there.
func (k partKind) isCard() bool { return !k.isPort() && k != pcieSwitch && k != memory }

func (k partKind) isPort() bool { return k == ethernet || k == infiniBand }

// A part is a piece of hardware, as it is now or as it was at its best.
type part struct {
	kind partKind
	// model is a PCI device's "vendor:device", or that of a port's card.
	model string
	// place is a PCI address. A port's adds a slash and its number on the card,
	// since its name may change.
	place string
	// level is a link's width, a port's Mb/s or the memory's MiB. It is down, or
	// unreadable, only in a part as it is now.
	level int
	// faulty is set in a remembered part that was last seen below its level.
	faulty bool
	// name is what a port is called today.
	name string
}

const (
	down       = 0
	unreadable = -1
	// working is the level of a part that has never given one.
	working = 1
	// noModel is that of a part which is not on the PCI bus.
	noModel = "-"
)

func (p part) address() string {
	address, _, _ := strings.Cut(p.place, "/")
	return address
}

func (p part) isAt(other part) bool {
	return p.kind == other.kind && p.model == other.model && p.place == other.place
}

// reaches reports whether p's level is as good as other's.
func (p part) reaches(other part) bool {
	if p.kind == memory {
		// What a kernel keeps for itself varies with its version and its page
		// size. One module in 48 is more than this.
		return p.level >= other.level-max(other.level/50, 1024)
	}
	return p.level >= other.level
}

func (p part) String() string {
	switch {
	case p.kind.isPort() && isPCIAddress(p.address()):
		return fmt.Sprintf("%s %s at %s", partNouns[p.kind], p.name, p.address())
	case p.kind.isPort():
		return partNouns[p.kind] + " " + p.name
	}
	return fmt.Sprintf("%s %s at %s", partNouns[p.kind], p.model, p.place)
}

// shortfall says how p is worse than it was at its best.
func (p part) shortfall(best part) string {
	switch {
	case p.kind == memory:
		return fmt.Sprintf("memory has shrunk to %.0f GiB from %.0f GiB", float64(p.level)/1024, float64(best.level)/1024)
	case p.level == down:
		return p.String() + " is down"
	case p.kind.isPort():
		return fmt.Sprintf("%s runs at %s Gb/s, and ran at %s", p, decimal(float64(p.level)/1000), decimal(float64(best.level)/1000))
	case p.level == unreadable:
		return fmt.Sprintf("%s is idle, and its PCIe link was last below x%d", p, best.level)
	}
	return fmt.Sprintf("%s has a PCIe link of x%d, and had x%d", p, p.level, best.level)
}

// text is a part as the notes have it, such as "gpu 10de:2330 0000:3b:00.0 16".
// A large machine has sixty, which as objects would double the size of its Node.
func (p part) text() string {
	text := fmt.Sprintf("%s %s %s %d", p.kind, p.model, p.place, p.level)
	if p.faulty {
		text += " faulty"
	}
	return text
}

func parsePart(text string) (part, bool) {
	words := strings.Fields(text)
	if len(words) < 4 {
		return part{}, false
	}
	level, err := strconv.ParseInt(words[3], 10, 32)
	p := part{kind: partKind(words[0]), model: words[1], place: words[2], level: int(level), faulty: words[len(words)-1] == "faulty"}
	return p, err == nil && p.level >= working && partNouns[p.kind] != ""
}
