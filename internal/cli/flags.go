package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/admin/validate"
	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/agent/sources"
	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/pkg/register"
)

const defaultAddress = "127.0.0.1:9756"

// nodeFlags say what this machine's Node should be.
type nodeFlags struct {
	config.Flags
	// configs has each use of --config. The last is the one in effect.
	configs                              []string
	name, hostRoot, ips                  string
	register, awaitKubelet, attachDetach bool
}

// bindSources adds the flags that decide what the facts are.
func (f *nodeFlags) bindSources(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.configs, "config", nil, "the config `file`")
	flags.StringVar(&f.name, "hostname-override", "", "the Node's `name` (default $NODE_NAME, else the hostname)")
	flags.StringVar(&f.hostRoot, "host-root", "/", "the `directory` that host facts are read under")
	flags.StringVar(&f.Attributes, "attributes", "", "Mesos attributes, as `name:value;...` or file://PATH (default $MESOS_ATTRIBUTES)")
	flags.StringVar(&f.AttributePrefix, "attribute-prefix", config.DefaultAttributePrefix, "the `prefix` that makes a label of an attribute")
}

func (f *nodeFlags) bind(cmd *cobra.Command) {
	f.bindSources(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&f.register, "register-node", true, "create the Node if it is missing, and report Ready until a kubelet does")
	flags.BoolVar(&f.awaitKubelet, "await-kubelet", false, "register the Node as not Ready until a kubelet reports, as kubeadm join needs")
	flags.StringVar(&f.ips, "node-ip", "", "a standalone Node's `addresses`, comma-separated; 0.0.0.0 or :: finds one of that family (default: the default route's)")
	flags.StringArrayVar(&f.Labels, "node-labels", nil, "labels to keep, as `key=value,...`")
	flags.StringArrayVar(&f.Annotations, "node-annotation", nil, "one annotation to keep, as `key=value`; may be repeated")
	flags.StringArrayVar(&f.Taints, "node-taints", nil, "taints to keep, as `key=value:Effect,...`")
	flags.StringArrayVar(&f.CreateTaints, "register-with-taints", nil, "taints to create the Node with and then leave alone, as `key=value:Effect,...`")
	flags.StringVar(&f.Resources, "resources", "", "Mesos resources, as `name:value;...`, JSON or file://PATH (default $MESOS_RESOURCES)")
	flags.BoolVar(&f.attachDetach, "enable-controller-attach-detach", false,
		"keep the attach-detach annotation on, or with =false off (default: on for a new Node, else as it is)")
	flags.StringArrayVar(&f.TakeOver, "take-over", nil, "`keys` or globs, comma-separated, that may be claimed from other writers")
	bindInstance(cmd, &f.Instance)
}

// firstChanged returns the first of some flags that was given, or "".
func firstChanged(cmd *cobra.Command, names ...string) string {
	if i := slices.IndexFunc(names, cmd.Flags().Changed); i >= 0 {
		return names[i]
	}
	return ""
}

func bindInstance(cmd *cobra.Command, instance *string) {
	cmd.Flags().StringVar(instance, "instance", "", "the `name` of an agent that has an ownership record of its own")
}

func bindAddress(cmd *cobra.Command, address *string) {
	cmd.Flags().StringVar(address, "address", cmp.Or(os.Getenv("MUSTER_ADDRESS"), defaultAddress), "the `host:port` that the agent listens on; also $MUSTER_ADDRESS")
	cmd.PreRunE = func(*cobra.Command, []string) error { return checkAddress(*address) }
}

// checkAddress refuses what no agent could ever listen on.
func checkAddress(address string) error {
	parsed, err := url.Parse("http://" + address)
	if err == nil && parsed.Host == address {
		_, err = strconv.ParseUint(cmp.Or(parsed.Port(), "80"), 10, 16)
	}
	if err != nil || address == "" || parsed.Host != address {
		return fmt.Errorf("--address: %q is not HOST:PORT", address)
	}
	return nil
}

// open reads every source once, and reports every bad setting together.
func (f *nodeFlags) open(ctx context.Context, cmd *cobra.Command) (agent.Options, error) {
	return f.openWith(ctx, cmd, sources.Open)
}

type opener func(ctx context.Context, flags config.Flags, hostRoot, name string) (*sources.Reader, error)

func (f *nodeFlags) openWith(ctx context.Context, cmd *cobra.Command, open opener) (agent.Options, error) {
	if err := f.chooseConfig(cmd); err != nil {
		return agent.Options{}, err
	}
	if !cmd.Flags().Changed("attributes") {
		f.Attributes = os.Getenv("MESOS_ATTRIBUTES")
	}
	if !cmd.Flags().Changed("resources") {
		f.Resources = os.Getenv("MESOS_RESOURCES")
	}
	if cmd.Flags().Changed("enable-controller-attach-detach") {
		f.AttachDetach = &f.attachDetach
	}
	opts := agent.Options{Register: f.register, AwaitKubelet: f.awaitKubelet, HostRoot: f.hostRoot, Version: buildVersion()}
	var nameErr, sourcesErr, ipErr, rootErr, awaitErr error
	opts.Name, nameErr = register.NodeName(f.name)
	opts.Sources, sourcesErr = open(ctx, f.Flags, f.hostRoot, opts.Name)
	if opts.Addresses, ipErr = agent.ParseAddresses(f.ips); ipErr != nil {
		ipErr = fmt.Errorf("--node-ip: %w", ipErr)
	}
	if _, err := os.ReadDir(f.hostRoot); err != nil {
		rootErr = fmt.Errorf("--host-root: %w", err)
	}
	if f.awaitKubelet && !f.register {
		awaitErr = errors.New("--await-kubelet has no effect with --register-node=false")
	}
	return opts, errors.Join(sourcesErr, nameErr, ipErr, rootErr, awaitErr)
}

// chooseConfig refuses an empty name: an unset variable must not mean "no keys".
func (f *nodeFlags) chooseConfig(cmd *cobra.Command) error {
	for _, path := range f.configs {
		if strings.TrimSpace(path) == "" {
			return errors.New("the config's name is empty; name a file, or leave --config out to have none")
		}
		f.Config = path
	}
	if len(f.configs) > 1 {
		warn(cmd, fmt.Sprintf("--config is given %d times, and only %s is read; to join files, use include", len(f.configs), f.Config))
	}
	return nil
}

// nameWarning is for a Node name that is too long for its hostname label.
func nameWarning(opts agent.Options) string {
	if label := plan.LabelSafe(opts.Name); opts.Register && label != opts.Name {
		return fmt.Sprintf("the Node's name has %d characters and a label holds 63, so its hostname label is %s, which other Nodes may share", len(opts.Name), label)
	}
	return ""
}

// warnOfSources names what could not be read, and input that has no effect.
func warnOfSources(cmd *cobra.Command, snapshot *sources.Snapshot) {
	warn(cmd, snapshot.Config.Warnings...)
	warn(cmd, rules.RuleProblems(snapshot.Config, snapshot.Facts)...)
	for _, source := range snapshot.Facts.Sorted() {
		if source.Err != nil && !source.Invalid {
			warn(cmd, validate.Unreadable(source.Name, source.Err))
		}
		warn(cmd, source.Notes...)
	}
}
