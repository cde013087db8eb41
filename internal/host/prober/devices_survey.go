package prober

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
)

const pciDevices = "bus/pci/devices"

// A survey is the hardware that a machine has now.
type survey struct {
	sys     *sysTree
	virtual bool
	parts   []part
	// listed has every PCI address.
	listed map[string]bool
	// functions has those of each card, by address.
	functions map[string]function
}

type function struct {
	model        string
	asleep, mute bool
}

func takeSurvey(host Host, sys *sysTree, virtual bool) (*survey, error) {
	s := &survey{sys: sys, virtual: virtual, listed: map[string]bool{}, functions: map[string]function{}}
	for _, step := range []func() error{s.findCards, s.findEthernet, s.findInfiniBand} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	if mib := memoryMiB(host, sys); mib > 0 && !virtual {
		s.parts = append(s.parts, part{kind: memory, model: noModel, place: "-", level: mib})
	}
	return s, nil
}

// isPCIAddress recognises 0000:3b:00.0, whose first number may be longer.
func isPCIAddress(name string) bool {
	n := len(name)
	return n >= 12 && name[n-2] == '.' && name[n-5] == ':' && name[n-8] == ':'
}

func (s *survey) findCards() error {
	addresses, err := s.sys.list(pciDevices)
	for _, address := range addresses {
		s.listed[address] = true
		// A device that cannot be read may be the one that is missed, unless it has just left.
		if err := s.addCard(address); err != nil && s.sys.has(pciDevices+"/"+address) {
			return err
		}
	}
	return err
}

func (s *survey) id(address, file string, digits int) (string, error) {
	name := pciDevices + "/" + address + "/" + file
	text, err := s.sys.read(name)
	if err != nil {
		return "", err
	}
	hex := strings.TrimPrefix(text, "0x")
	if _, err := strconv.ParseUint(hex, 16, 32); err != nil || len(hex) != digits {
		return "", fmt.Errorf("/sys/%s is %.40q, which is no PCI %s", name, text, file)
	}
	return hex, nil
}

func (s *survey) model(address string) (string, error) {
	vendor, err := s.id(address, "vendor", 4)
	if err != nil {
		return "", err
	}
	device, err := s.id(address, "device", 4)
	return vendor + ":" + device, err
}

const nvidia, amd, intel, amazon, google = "10de", "1002", "8086", "1d0f", "1ae0"

var kindsByClass = map[string]partKind{
	"0300": gpu, "0302": gpu, "0380": gpu, "0b40": accelerator, "1200": accelerator, "0680": nvSwitch,
	"0200": networkCard, "0207": networkCard, "0208": networkCard, "0c06": networkCard, "0108": nvmeDrive,
}

func (s *survey) addCard(address string) error {
	dir := pciDevices + "/" + address
	class, err := s.id(address, "class", 6)
	if err != nil {
		return err
	}
	class = class[:4]
	kind := kindsByClass[class]
	if kind == "" || s.sys.isVirtualFunction(dir) || s.sys.try(dir+"/removable") == "removable" {
		return nil
	}
	model, err := s.model(address)
	if err != nil {
		return err
	}
	f := function{model: model, asleep: s.sys.asleep(dir)}
	if !f.asleep {
		// The kernel may go on listing a device that has fallen off the bus.
		config, _ := s.sys.head(dir+"/config", 2)
		f.mute = string(config) == "\xff\xff"
	}
	s.functions[address] = f
	card := part{kind: kind, model: model, place: address, level: unreadable}
	// A network card has a function for each port, and is still one card.
	slot, _, _ := strings.Cut(address, ".")
	counted := slices.ContainsFunc(s.parts, func(p part) bool { return p.kind == kind && strings.HasPrefix(p.place, slot+".") })
	if counted || f.mute || !s.isFitted(card, class) {
		return nil
	}
	if !f.asleep && s.widthIsSteady(card, class) {
		card.level = s.width(dir)
		if class != "0300" {
			s.addSwitchesAbove(dir)
		}
	}
	s.parts = append(s.parts, card)
	return nil
}

// isFitted reports whether only a fault, or a technician, takes a card away.
func (s *survey) isFitted(card part, class string) bool {
	switch vendor := card.model[:4]; {
	case card.kind == nvSwitch:
		return vendor == nvidia
	case card.kind == networkCard || card.kind == nvmeDrive:
		// These clouds attach disks and interfaces to their bare machines too.
		return !s.virtual && vendor != amazon && vendor != google
	case class == "0300":
		// The others are a console's, or a part of the CPU, which firmware turns on and off.
		return vendor == nvidia || vendor == amd || vendor == intel && !strings.HasPrefix(card.place, "0000:00:")
	}
	return true
}

// widthIsSteady reports whether a card's width says anything of its health now.
// A GPU that can drive a display may give up lanes, with its speed, while idle.
func (s *survey) widthIsSteady(card part, class string) bool {
	if card.kind != gpu || class == "0302" {
		return true
	}
	atMaximum := func(what string) bool {
		dir := pciDevices + "/" + card.place
		return s.sys.try(dir+"/current_link_"+what) == s.sys.try(dir+"/max_link_"+what)
	}
	return card.model[:4] == nvidia && (atMaximum("width") || atMaximum("speed"))
}

func (s *survey) width(dir string) int {
	const widest = 32 // without a link, it reads 0, 63 or 255
	if width := s.sys.number(dir + "/current_link_width"); width > 0 && width <= widest {
		return width
	}
	return unreadable
}

// addSwitchesAbove adds the switches that a card's traffic goes through. In a
// device's path, each port that faces the CPU comes two before the next.
func (s *survey) addSwitchesAbove(dir string) {
	chain := strings.Split(s.sys.link(dir), "/")
	for i := len(chain) - 3; i > 0 && isPCIAddress(chain[i]) && isPCIAddress(chain[i-1]); i -= 2 {
		if slices.ContainsFunc(s.parts, func(p part) bool { return p.place == chain[i] }) {
			return
		}
		if model, err := s.model(chain[i]); err == nil {
			s.parts = append(s.parts, part{kind: pcieSwitch, model: model, place: chain[i], level: s.width(pciDevices + "/" + chain[i])})
		}
	}
}

// cardOf returns the card that has the ports in a directory under class, or
// false if they are not to be judged.
func (s *survey) cardOf(dir string) (part, bool) {
	target := s.sys.link(dir)
	if strings.Contains(target, "/virtual/") || strings.Contains(target, "/usb") {
		return part{}, false
	}
	for _, name := range slices.Backward(strings.Split(cmp.Or(target, s.sys.link(dir+"/device")), "/")) {
		if isPCIAddress(name) {
			f, ok := s.functions[name]
			return part{model: f.model, place: name}, ok && !f.asleep && !f.mute
		}
	}
	return part{model: noModel, place: path.Base(dir)}, !s.sys.isVirtualFunction(dir+"/device") && !s.sys.asleep(dir+"/device")
}

func (s *survey) findEthernet() error {
	names, err := s.sys.list("class/net")
	for _, name := range names {
		dir := "class/net/" + name
		port, ok := s.cardOf(dir)
		if !ok || port.model == noModel && !s.sys.has(dir+"/device") {
			continue
		}
		const overInfiniBand = "32"
		portName := s.sys.try(dir + "/phys_port_name")
		if representor.MatchString(portName) || s.sys.try(dir+"/type") == overInfiniBand {
			continue
		}
		port.kind, port.name = ethernet, name
		port.place += "/" + cmp.Or(portName, s.sys.try(dir+"/dev_port"), "0")
		// Only an interface that an admin has set up has a carrier to speak of.
		flags, err := strconv.ParseUint(s.sys.try(dir+"/flags"), 0, 32)
		if err == nil && flags&1 == 0 {
			continue
		}
		switch s.sys.try(dir + "/carrier") {
		case "0":
			s.addPort(port, down)
		case "1":
			s.addPort(port, cmp.Or(max(s.sys.number(dir+"/speed"), 0), unreadable))
		}
	}
	return err
}

func (s *survey) findInfiniBand() error {
	dirs, err := s.sys.glob("class/infiniband/*/ports/*")
	for _, dir := range dirs {
		adapter := path.Dir(path.Dir(dir))
		port, ok := s.cardOf(adapter)
		// A RoCE port follows its Ethernet interface, which alone tells whether an admin set it down.
		if !ok || s.sys.try(dir+"/link_layer") == "Ethernet" {
			continue
		}
		port.kind, port.name = infiniBand, path.Base(adapter)+"/"+path.Base(dir)
		port.place += "/" + path.Base(dir)
		switch state, _ := leadingNumber(s.sys.try(dir + "/state")); state {
		case 1, 2, 3: // DOWN, INIT and ARMED
			s.addPort(port, down)
		case 4, 5: // ACTIVE and ACTIVE_DEFER
			gbps, _ := leadingNumber(s.sys.try(dir + "/rate"))
			s.addPort(port, cmp.Or(int(min(max(gbps, 0), 1e6)*1000), unreadable))
		}
	}
	return err
}

// addPort takes interfaces that cannot be told apart for one, which works if any does.
func (s *survey) addPort(port part, level int) {
	port.level, port.place = level, strings.Join(strings.Fields(port.place), "_")
	switch i := slices.IndexFunc(s.parts, port.isAt); {
	case i < 0:
		s.parts = append(s.parts, port)
	case s.parts[i].level == down || level != down && level > s.parts[i].level:
		s.parts[i] = port
	}
}

// memoryMiB returns what the CPUs' modules hold, or 0. It evens out what a boot
// option or a driver changes: the reserve for a crash kernel, and the memory of
// GPUs and CXL devices, which comes in NUMA nodes that have no CPU.
func memoryMiB(host Host, sys *sysTree) int {
	total, _ := valueOf(host.procFile("meminfo"), "MemTotal")
	kib, ok := leadingNumber(total)
	if !ok {
		return 0
	}
	const nodes = "devices/system/node/"
	if sys.try(nodes+"has_memory") != sys.try(nodes+"has_cpu") {
		dirs, _ := sys.glob(nodes + "node[0-9]*")
		for _, dir := range dirs {
			if cpus, err := sys.read(dir + "/cpulist"); err == nil && cpus == "" {
				_, total, _ := strings.Cut(sys.try(dir+"/meminfo"), "MemTotal:")
				theirs, _ := leadingNumber(strings.TrimSpace(total))
				kib -= theirs
			}
		}
	}
	reserved, _ := leadingNumber(sys.try("kernel/kexec_crash_size"))
	return int(min(kib/(1<<10)+reserved/(1<<20), 1<<30))
}

// isVirtual reports whether the host is a virtual machine.
func isVirtual(host Host, sys *sysTree) bool {
	if flags, x86 := valueOf(host.procFile("cpuinfo"), "flags"); x86 {
		return slices.Contains(strings.Fields(flags), "hypervisor")
	}
	// Other processors cannot tell, so go by the firmware's name for the machine.
	name := sys.try("class/dmi/id/sys_vendor") + " " + sys.try("class/dmi/id/product_name")
	hypervisors := []string{"QEMU", "KVM", "VMware", "Virtual", "OpenStack", "Xen", "Parallels", "Amazon EC2", "Google Compute Engine", "Alibaba Cloud"}
	named := slices.ContainsFunc(hypervisors, func(h string) bool { return strings.Contains(name, h) })
	return named && !strings.Contains(name, "metal") || sys.has("hypervisor/type") || sys.has("firmware/qemu_fw_cfg")
}
