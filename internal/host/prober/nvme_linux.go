package prober

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An adminCommand is the kernel's struct nvme_passthru_cmd.
type adminCommand struct {
	opcode    uint8
	_         [3]byte
	namespace uint32
	_         [16]byte
	address   uint64
	_         uint32
	length    uint32
	dword10   uint32
	_         [28]byte
}

// readHealthLog sends the one command that muster ever sends to a drive: Get Log Page.
func readHealthLog(device string) (*healthLog, error) {
	const (
		ioctlAdminCommand = 0xC0484E41
		getLogPage        = 0x02
		allNamespaces     = 0xFFFFFFFF
		healthPage        = 0x02
	)
	file, err := os.Open(device)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	log := new(healthLog)
	var pinner runtime.Pinner // the kernel gets its address as a number
	pinner.Pin(log)
	defer pinner.Unpin()
	command := adminCommand{
		opcode: getLogPage, namespace: allNamespaces, address: uint64(uintptr(unsafe.Pointer(log))), length: uint32(len(log)),
		dword10: uint32(len(log)/4-1)<<16 | healthPage,
	}
	status, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), ioctlAdminCommand, uintptr(unsafe.Pointer(&command)))
	switch {
	case errno != 0:
		return nil, &fs.PathError{Op: "read the health log of", Path: device, Err: errno}
	case status != 0:
		return nil, fmt.Errorf("it refuses to give its health log, with status %#x", status)
	}
	return log, nil
}
