package fleet

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/internal/host/hardware"
	"github.com/muster/muster/test/hosttree"
)

// The lists of what is compared must keep up with the facts that are really read.
func TestEachFlawOfAServerIsOneLine(t *testing.T) {
	flaws := map[int]func(root string) error{
		1: func(root string) error { return hosttree.Unplug(root, hosttree.GPUAddress(3)) },
		2: func(root string) error {
			return os.WriteFile(filepath.Join(root, "sys/bus/pci/devices", hosttree.GPUAddress(0), "current_link_width"), []byte("4\n"), 0o600)
		},
	}
	var hosts []Host
	for i := range 4 {
		root, name := t.TempDir(), fmt.Sprint("n", i)
		err := errors.Join(hosttree.Base(root), hosttree.GPUServer(root), hosttree.Modules(root, fmt.Sprint("xt_", i)))
		if flaw := flaws[i]; flaw != nil {
			err = errors.Join(err, flaw(root))
		}
		if err != nil {
			t.Fatal(err)
		}
		hosts = append(hosts, hostWith(t, name, hardware.NewHost(root, name).Read(t.Context())))
		hosts[i].Node.Labels = map[string]string{"pool": "gpu"}
	}
	want := []string{"n1 pci-0302_10de.count=7, 3 have 8", "n2 pci-link_width.10de_2330=4, 3 have 16"}
	if diff := cmp.Diff(want, compared(t, hosts, "pool")); diff != "" {
		t.Error(diff)
	}
}
