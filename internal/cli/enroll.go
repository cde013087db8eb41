package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/muster/muster/internal/admin/enroll"
	"github.com/muster/muster/internal/cluster/credential"
	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/pkg/register"
)

const (
	// minTTL is the API server's own.
	minTTL         = 10 * time.Minute
	defaultJoinTTL = 24 * time.Hour
)

// hostsFlags find the hosts of one install.
type hostsFlags struct {
	clusterFlags
	hostsNamespace string
}

func (f *hostsFlags) bind(cmd *cobra.Command) {
	f.clusterFlags.bind(cmd)
	f.bindNamespace(cmd)
	cmd.Flags().Func("hosts-namespace", "the `namespace` of the hosts' ServiceAccounts (default: find it)", setNamespace(&f.hostsNamespace))
}

func (f *hostsFlags) admin(cmd *cobra.Command) (enroll.Admin, error) {
	config, err := f.config()
	if err != nil {
		return enroll.Admin{}, err
	}
	client, err := kube.New(config)
	if err != nil {
		return enroll.Admin{}, err
	}
	search := f.search(client)
	search.Hosts = f.hostsNamespace
	found, err := search.FindWithHosts(cmd.Context())
	warnIfAssumed(cmd, found)
	announce := func() { cmd.PrintErrf("Waiting %v for the tokens to stop working.\n", enroll.RevocationLag) }
	return enroll.Admin{Client: client, Config: config, Install: found.Namespace, Namespace: found.Hosts, OnWait: announce}, err
}

// parseHost is register.NodeName, except that an empty name is not this machine's.
func parseHost(text string) (string, error) {
	if strings.TrimSpace(text) == "" {
		return "", errors.New("the Node's name is empty")
	}
	return register.NodeName(strings.TrimPrefix(text, "node/"))
}

type enrollFlags struct {
	hostsFlags
	output, server, proxy, join string
	ttl                         time.Duration
	revoke, rejoin, list        bool
}

func newEnroll() *cobra.Command {
	var f enrollFlags
	cmd := &cobra.Command{
		Use:   "enroll {NODE | --join PREFIX | --list}",
		Short: "Make credentials for hosts outside the cluster",
		Long: `Write a kubeconfig, with mode 0600, that can write one Node and no other. The
agent renews its token. Enrolling again leaves earlier tokens valid; --revoke
ends them all.

With --join, write one credential for all hosts whose names start with PREFIX.
Each trades it for its own with "muster run --join". It needs manifests/join.`,
		Example: `  muster enroll db-07 --output db-07.kubeconfig
  muster enroll db-07 --revoke
  muster enroll --join web- --ttl 48h --output join.kubeconfig
  muster enroll --rejoin web-07
  muster enroll --list`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              f.run,
	}
	f.bind(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&f.output, "output", "o", "", "the `file` to write (default NODE.kubeconfig, or PREFIXjoin.kubeconfig); with --list, text or json")
	flags.StringVar(&f.server, "server", "", "the API server's `URL` as the host reaches it (default: as you do)")
	flags.StringVar(&f.proxy, "proxy-url", "", "the `URL` of the host's proxy, or empty for none (default: your kubeconfig's)")
	flags.DurationVar(&f.ttl, "ttl", credential.DefaultLifetime, "each token's life, in hours as in 720h; a host may be off for two thirds of it. With --join it is 24h unless given")
	flags.BoolVar(&f.revoke, "revoke", false, "end the host's credentials, or the prefix's join credentials")
	flags.StringVar(&f.join, "join", "", "make a join credential for the names that start with `prefix`")
	flags.BoolVar(&f.rejoin, "rejoin", false, "end a reinstalled host's credentials, and let it join once more with its Node kept")
	flags.BoolVar(&f.list, "list", false, "list the hosts that have credentials, and the state of their Nodes")
	for _, other := range []string{"output", "server", "proxy-url", "ttl", "revoke", "join", "list"} {
		cmd.MarkFlagsMutuallyExclusive("rejoin", other)
	}
	return cmd
}

func (f *enrollFlags) run(cmd *cobra.Command, args []string) (err error) {
	joining := cmd.Flags().Changed("join")
	var name string
	switch {
	case f.list && !joining && !f.revoke && len(args) == 0:
		return f.printRoster(cmd)
	case joining && !f.list && len(args) == 0:
		name, err = credential.ParsePrefix(f.join)
	case !joining && !f.list && len(args) == 1:
		name, err = parseHost(args[0])
	default:
		err = errors.New("give one of NODE, --join PREFIX and --list; see `muster enroll --help`")
	}
	if err := errors.Join(err, f.validate()); err != nil {
		return err
	}
	admin, err := f.admin(cmd)
	if err != nil {
		return err
	}
	if f.revoke {
		return revokeCredentials(cmd, admin, name, joining)
	}
	if f.rejoin {
		if err := admin.Rejoin(cmd.Context(), name); err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "The next host to join as %s gets its Node. To take that back, run `muster enroll %[1]s --revoke`.\n", name)
		return nil
	}
	return f.issue(cmd, admin, name, joining)
}

func (f *enrollFlags) validate() error {
	server, serverErr := url.Parse(f.server)
	proxy, proxyErr := url.Parse(f.proxy)
	switch {
	case f.output == "-":
		return errors.New("--output: name a file; a credential is never printed")
	case slices.Contains([]string{"json", "yaml", "text", "wide", "name"}, strings.ToLower(f.output)):
		return fmt.Errorf("--output names a file here, not a format; for a file called %s, give ./%[1]s", f.output)
	case f.ttl < minTTL:
		return fmt.Errorf("--ttl: the least is %v", minTTL)
	case f.server != "" && (serverErr != nil || server.Scheme != "https" || server.Host == ""):
		return fmt.Errorf("--server: %q is not an https URL", f.server)
	case f.proxy != "" && (proxyErr != nil || !slices.Contains([]string{"http", "https", "socks5"}, proxy.Scheme) || proxy.Host == ""):
		return errors.New("--proxy-url: give an http, https or socks5 URL")
	}
	return nil
}

func (f *enrollFlags) issue(cmd *cobra.Command, admin enroll.Admin, name string, joining bool) error {
	cluster, err := credential.ClusterOf(admin.Config)
	if err != nil {
		return err
	}
	cluster.Server = cmp.Or(f.server, cluster.Server)
	if cmd.Flags().Changed("proxy-url") {
		cluster.ProxyURL = f.proxy
	}
	request := enroll.Request{Path: cmp.Or(f.output, name+".kubeconfig"), Cluster: cluster, Lifetime: f.ttl}
	issue, done := admin.Enroll, "Wrote %s for %s. Start its agent before %s."
	if joining {
		issue, done = admin.Invite, "Wrote %s for hosts whose names start with %q. They can join until %s."
		request.Path = cmp.Or(f.output, name+"join.kubeconfig")
		if !cmd.Flags().Changed("ttl") {
			request.Lifetime = defaultJoinTTL
		}
	}
	issued, err := issue(cmd.Context(), name, request)
	if err != nil {
		return err
	}
	printLines(cmd.OutOrStdout(), "", fmt.Sprintf(done, request.Path, name, issued.Expires.UTC().Format(time.RFC3339)))
	if proxy, err := url.Parse(cluster.ProxyURL); err == nil && proxy.Host != "" {
		printLines(cmd.OutOrStdout(), "", "It has the proxy "+proxy.Redacted()+"; --proxy-url changes that.")
	}
	warn(cmd, issued.Warnings...)
	return nil
}

func revokeCredentials(cmd *cobra.Command, admin enroll.Admin, name string, joining bool) error {
	end, done, absent := admin.Revoke, "Revoked %s. Its tokens stop working within seconds.\n", "%s is not enrolled.\n"
	if joining {
		end, done, absent = admin.RevokeJoin, "Revoked the join credentials for %q. Hosts that have joined keep their own.\n", "There is no join credential for %q.\n"
	}
	existed, err := end(cmd.Context(), name)
	switch {
	case err != nil:
		return fmt.Errorf("revoke %s: %w", name, err)
	case existed:
		fmt.Fprintf(cmd.OutOrStdout(), done, name)
	default:
		fmt.Fprintf(cmd.OutOrStdout(), absent, name)
	}
	return nil
}

func (f *enrollFlags) printRoster(cmd *cobra.Command) error {
	if !slices.Contains([]string{"", "text", "json"}, f.output) {
		return errors.New("--output: with --list, it is text or json")
	}
	admin, err := f.admin(cmd)
	if err != nil {
		return err
	}
	roster, err := admin.List(cmd.Context())
	if err != nil {
		return err
	}
	if f.output == "json" {
		return printJSON(cmd, roster)
	}
	colors := map[string]color{enroll.NodeNotReady: yellow, enroll.NodeGone: red}
	rows := [][]cell{cells("HOST", "HOW", "AGE", "NODE")}
	for _, host := range roster.Hosts {
		rows = append(rows, append(cells(host.Name, host.How, duration.HumanDuration(time.Since(host.Since))), cell{host.Node, colors[host.Node]}))
	}
	if err := printTable(cmd, rows); err != nil || len(roster.JoinCredentials) == 0 {
		return err
	}
	rows = [][]cell{nil, cells("JOIN PREFIX", "EXPIRES")}
	for _, credential := range roster.JoinCredentials {
		expires := credential.Expires.Format(time.RFC3339)
		if credential.Expires.IsZero() {
			expires = "-"
		} else if time.Now().After(credential.Expires) {
			expires += " (expired)"
		}
		rows = append(rows, cells(credential.Prefix, expires))
	}
	return printTable(cmd, rows)
}
