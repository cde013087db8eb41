package agent

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/muster/muster/internal/agent/sources"
	"github.com/muster/muster/pkg/register"
)

// Addresses are a standalone Node's. As for the kubelet, 0.0.0.0 and :: stand
// for the default route's address, of that family if there is one.
type Addresses []netip.Addr

// ParseAddresses reads a comma-separated list.
func ParseAddresses(list string) (addresses Addresses, err error) {
	for text := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		ip, err := netip.ParseAddr(strings.TrimSpace(text))
		if err != nil || ip.Zone() != "" {
			return nil, fmt.Errorf("%q is not a host's IP address", text)
		}
		addresses = append(addresses, ip)
	}
	return addresses, nil
}

// resolve leaves out what cannot be detected: there may be no default route yet.
func (list Addresses) resolve() (ips []netip.Addr) {
	if len(list) == 0 {
		list = Addresses{netip.IPv4Unspecified()}
	}
	for _, ip := range list {
		if ip.IsUnspecified() {
			detected, err := utilnet.ResolveBindAddress(net.IP(ip.AsSlice()))
			if err != nil {
				continue
			}
			ip, _ = netip.AddrFromSlice(detected)
			ip = ip.Unmap()
		}
		if !slices.Contains(ips, ip) {
			ips = append(ips, ip)
		}
	}
	return ips
}

func (a *Agent) machine(snapshot *sources.Snapshot) register.Machine {
	fact := snapshot.Facts.Value
	return register.Machine{
		Name: a.opts.Name, IPs: a.opts.Addresses.resolve(), Taints: snapshot.Config.CreateTaints, AwaitKubelet: a.opts.AwaitKubelet,
		Info: corev1.NodeSystemInfo{
			OSImage: fact("system-os_release.PRETTY_NAME"), KernelVersion: fact("kernel-version.full"),
			MachineID: fact("host-machine_id"), BootID: fact("host-boot_id"),
		},
	}
}
