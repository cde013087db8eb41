package e2e_test

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/muster/muster/test/rig"
)

func TestSystemdIsNotifiedWithNoAPIServer(t *testing.T) {
	m := rig.Shared(t).Machine("notifying", "")
	m.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	dir, err := os.MkdirTemp("", "") // a socket's path must be short
	rig.Must(t, err)
	defer os.RemoveAll(dir)
	socket, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: filepath.Join(dir, "notify")})
	rig.Must(t, err)
	defer socket.Close()
	m.Env = []string{"NOTIFY_SOCKET=" + socket.LocalAddr().String(), "WATCHDOG_USEC=300000"}
	m.Spawn()

	rig.Must(t, socket.SetReadDeadline(time.Now().Add(rig.Patience)))
	for _, want := range []string{"READY=1", "WATCHDOG=1", "WATCHDOG=1"} {
		message := make([]byte, 64)
		n, err := socket.Read(message)
		rig.Must(t, err)
		equal(t, "the notification", string(message[:n]), want)
	}
}
