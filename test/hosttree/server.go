package hosttree

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
)

// A Card is a PCIe function, which [Plug] lays out as the kernel does.
type Card struct {
	// Path has the addresses from the root port down to the card, with slashes between.
	Path string
	// Class is four hex digits, and Model is "vendor:device".
	Class, Model string
	Width        int
	// Files are added to its directory. Those under net, infiniband and nvme also appear in /sys/class.
	Files map[string]string
}

// Plug adds cards to a machine.
func Plug(root string, cards ...Card) (err error) {
	for _, c := range cards {
		err = errors.Join(err, c.plug(root))
	}
	return err
}

func (c Card) plug(root string) error {
	dir := "devices/pci0000:00/" + c.Path
	vendor, device, _ := strings.Cut(c.Model, ":")
	width := strconv.Itoa(c.Width)
	err := errors.Join(Write(filepath.Join(root, "sys", dir), map[string]string{
		"class": "0x" + c.Class + "00", "vendor": "0x" + vendor, "device": "0x" + device, "config": "\x01\x02",
		"current_link_width": width, "max_link_width": width, "current_link_speed": "32.0 GT/s PCIe", "max_link_speed": "32.0 GT/s PCIe",
		"power/runtime_status": "active", "aer_dev_fatal": "Undefined 0\nDLP 0\nSDES 0\nTOTAL_ERR_FATAL 0",
	}), Write(filepath.Join(root, "sys", dir), c.Files))
	link := func(from, to string) {
		from = filepath.Join(root, "sys", from)
		target, relErr := filepath.Rel(filepath.Dir(from), filepath.Join(root, "sys", to))
		if _, missing := os.Lstat(from); missing != nil {
			err = errors.Join(err, relErr, os.MkdirAll(filepath.Dir(from), 0o755), os.Symlink(target, from))
		}
	}
	for file := range c.Files {
		if parts := strings.Split(file, "/"); parts[0] == "net" || parts[0] == "infiniband" || parts[0] == "nvme" {
			link(path.Join(dir, parts[0], parts[1], "device"), dir)
			link(path.Join("class", parts[0], parts[1]), path.Join(dir, parts[0], parts[1]))
		}
	}
	link("bus/pci/devices/"+path.Base(c.Path), dir)
	return err
}

// Unplug takes out a card that [Plug] added.
func Unplug(root, address string) error {
	listed := filepath.Join(root, pciDevices, address)
	dir, err := filepath.EvalSymlinks(listed)
	if err != nil {
		return err
	}
	err = errors.Join(os.Remove(listed), os.RemoveAll(dir))
	links, _ := filepath.Glob(filepath.Join(root, "sys/class/*/*")) // the pattern is well formed
	for _, link := range links {
		if _, dangling := os.Stat(link); dangling != nil {
			err = errors.Join(err, os.Remove(link))
		}
	}
	return err
}

// Ethernet returns a card's files for an interface that is up.
func Ethernet(name string, mbps int) map[string]string {
	dir := "net/" + name + "/"
	return map[string]string{
		dir + "type": "1", dir + "flags": "0x1003", dir + "dev_port": "0", dir + "operstate": "up",
		dir + "carrier": "1", dir + "carrier_down_count": "1", dir + "speed": strconv.Itoa(mbps),
	}
}

// InfiniBand returns a card's files for an adapter with one active port.
func InfiniBand(name string) map[string]string {
	dir := "infiniband/" + name + "/"
	return map[string]string{
		dir + "fw_ver": "28.39.1002", dir + "ports/1/link_layer": "InfiniBand", dir + "ports/1/state": "4: ACTIVE",
		dir + "ports/1/rate": "400 Gb/sec (4X NDR)", dir + "ports/1/counters/link_downed": "0",
	}
}

// NVMe returns a card's files for a drive.
func NVMe(name string) map[string]string {
	dir := "nvme/" + name + "/"
	return map[string]string{dir + "state": "live", dir + "transport": "pcie", dir + "model": "Example 3.84TB", dir + "firmware_rev": "1.2.0"}
}

// GPUAddress returns the address of a [GPUServer]'s nth GPU.
func GPUAddress(n int) string { return fmt.Sprintf("0000:%x3:00.0", n+1) }

// GPUServer adds about 100 PCI devices: eight switches, each with a GPU, an
// InfiniBand adapter and a drive, and then two bonded Ethernet ports.
func GPUServer(root string) error {
	var cards []Card
	for n := range 8 {
		at := func(bus, device int) string { return fmt.Sprintf("0000:%x%x:%02x.0", n+1, bus, device) }
		uplink := at(0, 1) + "/" + at(1, 0)
		cards = append(cards, Card{at(0, 1), "0604", "8086:352a", 16, nil}, Card{uplink, "0604", "1000:c030", 16, nil})
		for port, card := range []Card{
			{"", "0302", "10de:2330", 16, nil},
			{"", "0207", "15b3:1021", 16, InfiniBand(fmt.Sprint("mlx5_", n))},
			{"", "0108", "144d:a80a", 4, NVMe(fmt.Sprint("nvme", n))},
			{"", "0107", "1000:00b2", 16, nil},
			{"", "0880", "8086:0b25", 1, nil},
		} {
			downlink := uplink + "/" + at(2, port)
			card.Path = downlink + "/" + at(3+port, 0)
			cards = append(cards, Card{downlink, "0604", "1000:c030", card.Width, nil}, card)
		}
	}
	cards = append(cards, Card{"0000:00:01.0", "0604", "8086:352a", 8, nil})
	for n := range 2 {
		name := fmt.Sprint("eth", n)
		files := Ethernet(name, 100_000)
		files["net/"+name+"/bonding_slave/mii_status"] = "up"
		cards = append(cards, Card{fmt.Sprint("0000:00:01.0/0000:01:00.", n), "0200", "15b3:101d", 8, files})
	}
	files := map[string]string{"sys/block/md0/md/degraded": "0", "sys/block/md0/md/array_state": "clean"}
	for n := range 8 {
		files[fmt.Sprintf("sys/devices/system/edac/mc/mc%d/ce_count", n)] = "0"
		files[fmt.Sprintf("sys/devices/system/edac/mc/mc%d/ue_count", n)] = "0"
	}
	return errors.Join(Plug(root, cards...), Write(root, files))
}
