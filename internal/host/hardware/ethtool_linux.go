package hardware

import "golang.org/x/sys/unix"

// driverInfo returns an interface's firmware version and bus address, or "" if
// its driver does not say. Anyone may ask, and nothing is sent on the network.
func driverInfo(name string) (firmware, address string) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return "", ""
	}
	defer unix.Close(socket) //nolint:errcheck // nothing was written
	info, err := unix.IoctlGetEthtoolDrvinfo(socket, name)
	if err != nil {
		return "", ""
	}
	return unix.ByteSliceToString(info.Fw_version[:]), unix.ByteSliceToString(info.Bus_info[:])
}
