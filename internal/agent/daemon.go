package agent

import (
	"context"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/host/prober"
)

// Daemon is the whole life of an agent that stays: it follows the sources, again
// on each reload, serves at listen unless that is empty, and reconciles until ctx ends.
func (a *Agent) Daemon(ctx context.Context, listen string, reload <-chan os.Signal) error {
	var workers sync.WaitGroup
	defer workers.Wait()
	group, ctx := errgroup.WithContext(ctx)
	if listen != "" {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", listen)
		if err != nil {
			return fmt.Errorf("%w; give another --listen, or an empty one for none", err)
		}
		a.opts.Log.Info("Listening", "address", listener.Addr().String())
		group.Go(func() error { return a.Serve(ctx, listener) })
	}
	workers.Go(func() { prober.ReapOrphans(ctx) })
	workers.Go(func() { a.opts.Sources.Run(ctx, reload) })
	workers.Go(func() { notifySystemd(ctx, a.Healthy) })
	group.Go(func() error { return a.Run(ctx) })
	return group.Wait()
}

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
