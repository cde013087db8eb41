//go:build !linux

package hardware

func driverInfo(string) (firmware, address string) { return "", "" }
