package cli

import (
	"errors"
	"fmt"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/internal/parse/configfile"
)

const maxReason = 200

// orderFlags belong to the commands that tell agents something by annotating their Nodes.
type orderFlags struct {
	writeFlags
	check, reason string
	duration      time.Duration
}

func bindOrder(cmd *cobra.Command) *orderFlags {
	f := new(orderFlags)
	f.bind(cmd)
	f.bindNamespace(cmd)
	return f
}

func (f *orderFlags) bindReason(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.reason, "reason", "", "a `text` for whoever finds it next")
}

func (f *orderFlags) bindCheck(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.check, "check", "", "the check's `name`")
	_ = cmd.MarkFlagRequired("check") // the flag exists
}

func newPause() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pause NODE...",
		Short: "Stop agents from changing their Nodes",
		Long: `Stop agents from changing any key, until "muster resume" or for a time. A paused
agent still heartbeats, probes and reports. A pause outlasts a restart.`,
		Example: `  muster pause --all --for 1h --reason "bad inventory"
  muster pause n1`,
	}
	f := bindOrder(cmd)
	f.bindReason(cmd)
	cmd.Flags().DurationVar(&f.duration, "for", 0, "how long it lasts, such as 30m (default: until resumed)")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if cmd.Flags().Changed("for") && f.duration == 0 {
			return errors.New("--for 0 would pause nothing; end a pause with `muster resume`")
		}
		return f.give(cmd, names, fleet.Command{Annotation: orders.PauseAnnotation, Order: &orders.Order{}, Done: fleet.Paused})
	}
	return cmd
}

func newResume() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "resume NODE...",
		Short:   "End a pause",
		Long:    `End a pause. Each agent then makes the changes that it held; "muster plan --all" shows them first.`,
		Example: `  muster resume --all`,
	}
	f := bindOrder(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		return f.give(cmd, names, fleet.Command{Annotation: orders.PauseAnnotation, Done: fleet.Resumed})
	}
	return cmd
}

func newSilence() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "silence NODE... --check NAME --for DURATION",
		Short: "Keep a check's taint off for a time",
		Long:  `Keep a check's taint off for a time, and free its slot. Its condition stays true to the probe.`,
		Example: `  muster silence n1 --check disk --for 4h --reason "new disk on its way"
  muster silence n1 --check disk --for 0`,
	}
	f := bindOrder(cmd)
	f.bindCheck(cmd)
	f.bindReason(cmd)
	cmd.Flags().DurationVar(&f.duration, "for", 0, "how long it lasts, such as 4h; 0 ends it")
	_ = cmd.MarkFlagRequired("for") // the flag exists
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		c := fleet.Command{Annotation: orders.SilenceAnnotation(f.check), Order: &orders.Order{}, Done: fleet.Silenced}
		if f.duration == 0 {
			c.Order, c.Done = nil, fleet.Unsilenced
		}
		return f.give(cmd, names, c)
	}
	return cmd
}

func newClear() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "clear NODE... --check NAME",
		Short: "End a check's fault",
		Long: `End a check's fault. The same log lines never raise it again. A check whose cause
is still there goes on failing, except that devices and maxRise start afresh.`,
		Example: `  muster clear gpu-07 --check gpu-xid --reason "card replaced"`,
	}
	f := bindOrder(cmd)
	f.bindCheck(cmd)
	f.bindReason(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		return f.give(cmd, names, fleet.Command{Annotation: orders.ClearAnnotation(f.check), Order: &orders.Order{}, Done: fleet.Cleared})
	}
	return cmd
}

// pickForOrder checks the flags, and then picks the Nodes.
func (f *orderFlags) pickForOrder(cmd *cobra.Command, names []string) (picked, error) {
	if err := configfile.ValidateName(f.check); err != nil && cmd.Flags().Changed("check") {
		return picked{}, fmt.Errorf("--check: %w", err)
	}
	if f.duration < 0 {
		return picked{}, errors.New("--for cannot be negative")
	}
	if err := f.checkReason(); err != nil {
		return picked{}, err
	}
	return f.pick(cmd, names)
}

func (f *orderFlags) checkReason() error {
	if utf8.RuneCountInString(f.reason) > maxReason {
		return fmt.Errorf("--reason has more than %d characters", maxReason)
	}
	return nil
}

func (f *orderFlags) order(cmd *cobra.Command, client *kube.Client) orders.Order {
	user, _ := client.Identity(cmd.Context()) // an order with no name is still an order
	order := orders.Order{By: user.Username, At: time.Now().UTC().Truncate(time.Millisecond), Reason: f.reason}
	if f.duration > 0 {
		order.Until = order.At.Add(f.duration)
	}
	return order
}

// give fills in the command's order, if it has one, and writes it.
func (f *orderFlags) give(cmd *cobra.Command, names []string, c fleet.Command) error {
	p, err := f.pickForOrder(cmd, names)
	if err != nil {
		return err
	}
	if c.Order == nil {
		return f.report(cmd, p, f.writer(cmd, p).Give(cmd.Context(), p.nodes, c))
	}
	// Unless a check's name needs them, they are read after the writes, since a pause may be urgent.
	readReports := sync.OnceValues(func() (fleet.Reports, error) { return f.readReports(cmd, p) })
	if f.check != "" {
		if reports, err := readReports(); err != nil {
			return fmt.Errorf("cannot tell whether the agents have the check %s: %w", f.check, err)
		} else if err := reports.KnownCheck(p.nodes, f.check); err != nil {
			return fmt.Errorf("--check: %w", err)
		}
	}
	*c.Order = f.order(cmd, p.client)
	results := f.writer(cmd, p).Give(cmd.Context(), p.nodes, c)
	if f.all && c.Done == fleet.Paused {
		warn(cmd, "this covers today's Nodes only; `muster rollout pause` also stops turns on those that join later")
	}
	if reports, err := readReports(); err != nil {
		warn(cmd, "cannot tell whether the agents are running: "+err.Error())
	} else if silent := reports.Silent(p.nodes, time.Now()); len(silent) > 0 {
		warn(cmd, fmt.Sprintf("no agent has reported lately on %s; one that is stopped obeys when it starts", fleet.SomeNames(silent)))
	}
	return f.report(cmd, p, results)
}
