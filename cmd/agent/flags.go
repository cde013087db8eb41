package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/budget"
	"github.com/muster/muster/internal/config"
	"github.com/muster/muster/internal/sources"
	"github.com/muster/muster/pkg/register"
)

const defaultAddress = "127.0.0.1:9756"

// nodeFlags say what this machine's Node should be.
type nodeFlags struct {
	config.Flags
	name, hostRoot, ips    string
	register, attachDetach bool
}

// bindSources adds the flags that decide what the facts are.
func (f *nodeFlags) bindSources(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.Config, "config", "", "the config `file`")
	flags.StringVar(&f.name, "hostname-override", "", "the Node's `name` (default $NODE_NAME, else the hostname)")
	flags.StringVar(&f.hostRoot, "host-root", "/", "the `directory` that host facts are read under")
	flags.StringVar(&f.Attributes, "attributes", "", "Mesos attributes, as `name:value;...` or file://PATH (default $MESOS_ATTRIBUTES)")
	flags.StringVar(&f.AttributePrefix, "attribute-prefix", config.DefaultAttributePrefix, "the `prefix` that makes a label of an attribute")
}

func (f *nodeFlags) bind(cmd *cobra.Command) {
	f.bindSources(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&f.register, "register-node", true, "create the Node if it is missing, and report Ready until a kubelet does")
	flags.StringVar(&f.ips, "node-ip", "", "a standalone Node's `addresses`, comma-separated (default: the default route's)")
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

func bindInstance(cmd *cobra.Command, instance *string) {
	cmd.Flags().StringVar(instance, "instance", "", "the `name` of an agent that has an ownership record of its own")
}

func bindNamespace(cmd *cobra.Command, namespace *string) {
	cmd.Flags().StringVar(namespace, "namespace", budget.DefaultNamespace, "the `namespace` of budget slots")
}

func bindAddress(cmd *cobra.Command, address *string) {
	cmd.Flags().StringVar(address, "address", cmp.Or(os.Getenv("MUSTER_ADDRESS"), defaultAddress), "the `host:port` that the agent listens on; also $MUSTER_ADDRESS")
}

// open reads every source once, and reports every bad setting together.
func (f *nodeFlags) open(ctx context.Context, cmd *cobra.Command) (agent.Options, error) {
	if !cmd.Flags().Changed("attributes") {
		f.Attributes = os.Getenv("MESOS_ATTRIBUTES")
	}
	if !cmd.Flags().Changed("resources") {
		f.Resources = os.Getenv("MESOS_RESOURCES")
	}
	if cmd.Flags().Changed("enable-controller-attach-detach") {
		f.AttachDetach = &f.attachDetach
	}
	opts := agent.Options{Register: f.register, Version: buildVersion()}
	var nameErr, sourcesErr, ipErr error
	opts.Name, nameErr = register.NodeName(f.name)
	opts.Sources, sourcesErr = sources.Open(ctx, f.Flags, f.hostRoot, opts.Name)
	opts.IPs, ipErr = parseIPs(f.ips)
	var rootErr error
	if _, err := os.ReadDir(f.hostRoot); err != nil {
		rootErr = fmt.Errorf("--host-root: %w", err)
	}
	return opts, errors.Join(sourcesErr, nameErr, ipErr, rootErr)
}

func parseIPs(list string) (ips []netip.Addr, err error) {
	for text := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		ip, err := netip.ParseAddr(strings.TrimSpace(text))
		if err != nil || ip.IsUnspecified() || ip.Zone() != "" {
			return nil, fmt.Errorf("--node-ip: %q is not a host's IP address", text)
		}
		ips = append(ips, ip)
	}
	return ips, nil
}

// warnOfSources names what could not be read, and input that has no effect.
func warnOfSources(cmd *cobra.Command, snapshot *sources.Snapshot) {
	for _, note := range snapshot.Config.Notes {
		warn(cmd, note)
	}
	for _, source := range snapshot.Facts.Sorted() {
		if source.Err != nil && !source.Invalid {
			warn(cmd, fmt.Sprintf("source %s cannot be read, so its keys are held: %v", source.Name, source.Err))
		}
		for _, note := range source.Notes {
			warn(cmd, note)
		}
	}
}
