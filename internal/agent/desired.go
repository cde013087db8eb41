package agent

import (
	"context"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/muster/muster/internal/budget"
	"github.com/muster/muster/internal/check"
	"github.com/muster/muster/internal/config"
	"github.com/muster/muster/internal/rules"
	"github.com/muster/muster/internal/sources"
	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/pkg/register"
)

// A life is one Node object during one boot. A gate opens for a life.
type life struct {
	node types.UID
	boot string
}

// desired is called before every write.
func (a *Agent) desired(ctx context.Context, node *corev1.Node) plan.Desired {
	a.busySince.CompareAndSwap(nil, new(time.Now()))
	snapshot := a.snapshot.Load()

	now := life{node.UID, snapshot.Facts.Value("host-boot_id")}
	if now.boot == "" {
		now.boot = a.life.boot
	}
	if a.life.node != "" && now.node != a.life.node || a.life.boot != "" && now.boot != a.life.boot {
		a.checks.ForgetPasses()
	}
	a.life = now
	a.checks.Observe(ctx, node)

	in := rules.Input{
		Config: snapshot.Config, ConfigSettling: snapshot.ConfigSettling, Facts: snapshot.Facts, Checks: a.checks.Results(), Node: node,
	}
	if a.slots != nil {
		a.told.slotErr = nil
		in.Admit = func(c *config.Check, pool string) (bool, error) {
			admitted, err := a.slots.Admit(ctx, node, budget.Request{Check: c.Name, Pool: pool, Count: c.Budget.Count, Percent: c.Budget.Percent})
			if err != nil {
				a.told.slotErr = err
			}
			return admitted, err
		}
	}
	desired := rules.Evaluate(in)
	a.notes = desired.Checks
	return desired
}

// freeSlots gives up the slots of checks that have recovered or been removed,
// once their taints are off the Node.
func (a *Agent) freeSlots(ctx context.Context, node *corev1.Node) error {
	c, results := a.snapshot.Load().Config, a.checks.Results()
	budgeted := func(name string) *config.Check {
		if i := slices.IndexFunc(c.Checks, func(c config.Check) bool { return c.Name == name && c.Budget != nil }); i >= 0 {
			return &c.Checks[i]
		}
		return nil
	}
	wanted := func(name string) bool { return budgeted(name) != nil && results[name].State == check.Failing }
	carries := func(node *corev1.Node, name string) bool {
		record, err := plan.ReadRecord(node, c.Instance)
		for key, source := range record.Keys {
			if _, there := key.Value(node); key.Kind != plan.Taint || !there {
				continue
			}
			// A shared taint is recorded under one of its checks only.
			shares := budgeted(name) != nil && plan.TaintKey(*budgeted(name).Taint) == key && results[name].State != check.Passing
			if source == rules.CheckSource(name) || shares {
				return true
			}
		}
		return err != nil // with no record to go by, it may
	}
	return a.slots.Sweep(ctx, node, wanted, carries)
}

func (a *Agent) machine(snapshot *sources.Snapshot) register.Machine {
	ips := a.opts.IPs
	if len(ips) == 0 {
		// With no default route there is no address to report yet.
		if ip, err := utilnet.ChooseHostInterface(); err == nil {
			addr, _ := netip.AddrFromSlice(ip)
			ips = []netip.Addr{addr.Unmap()}
		}
	}
	fact := snapshot.Facts.Value
	return register.Machine{
		Name: a.opts.Name, IPs: ips, Taints: snapshot.Config.CreateTaints,
		Info: corev1.NodeSystemInfo{
			OSImage: fact("system-os_release.PRETTY_NAME"), KernelVersion: fact("kernel-version.full"),
			MachineID: fact("host-machine_id"), BootID: fact("host-boot_id"),
		},
	}
}
