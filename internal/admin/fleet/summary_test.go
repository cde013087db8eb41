package fleet

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestWindowsShowsItsRelease(t *testing.T) {
	for _, c := range []struct{ os, kernel, want string }{
		{"windows", "10.0.17763.5458", "windows ltsc2019"},
		{"windows", "10.0.20348.2340", "windows ltsc2022"},
		{"windows", "10.0.26100", "windows ltsc2025"},
		{"windows", "10.0.19041.1", "windows 19041"},
		{"windows", "", "windows"},
		{"linux", "6.1.17763", "linux"},
	} {
		node := &corev1.Node{Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{OperatingSystem: c.os, KernelVersion: c.kernel}}}
		if got := operatingSystem(node); got != c.want {
			t.Errorf("%s %s shows as %q, want %q", c.os, c.kernel, got, c.want)
		}
	}
}
