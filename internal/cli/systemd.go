package cli

import (
	"context"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"k8s.io/klog/v2"
)

// notifySystemd says that the agent is up, and feeds the watchdog while it is
// healthy. Neither waits for the API server, which may itself be waiting for
// this host's kubelet. Outside systemd it does nothing.
func notifySystemd(ctx context.Context, healthy func() error) {
	log := klog.FromContext(ctx)
	notify := func(state string) {
		if _, err := daemon.SdNotify(false, state); err != nil {
			log.Error(err, "Cannot notify systemd")
		}
	}
	notify(daemon.SdNotifyReady)
	limit, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		log.Error(err, "Cannot read systemd's watchdog setting")
	}
	for tick := time.Tick(limit / 3); ; { // no watchdog, no ticks
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if err := healthy(); err != nil {
			log.Error(err, "The agent is stuck; leaving it to the watchdog")
			continue
		}
		notify(daemon.SdNotifyWatchdog)
	}
}
