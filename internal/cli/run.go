package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/client-go/transport"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/agent/sources"
	"github.com/muster/muster/internal/cluster/budget"
	"github.com/muster/muster/internal/cluster/credential"
	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/model/facts"
)

type runFlags struct {
	nodeFlags
	kubeconfig, join  string
	listen, namespace string
	once, dryRun      bool
	maxWriteRate      float64
	verbosity         int
	logFormat         *choice
}

func newRun() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the agent",
		Long: `Run the agent: create or adopt this machine's Node, and keep it as configured.
Files are reloaded when they change, and on SIGHUP. Stopping removes nothing.`,
		Example: `  muster run --kubeconfig /var/lib/muster/kubeconfig --config /etc/muster/config.yaml
  muster run --dry-run --config muster.yaml
  muster run --once --attributes 'rack:r12;gen:2024' --node-taints dedicated=db:NoSchedule`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.bind(cmd)
	flags := cmd.Flags()
	flags.FuncP("namespace", "n", "the install's `namespace` (default: the one that enrolled this host, else "+budget.DefaultNamespace+")", setNamespace(&f.namespace))
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "the kubeconfig `file` (default $KUBECONFIG, else the pod's credentials; never ~/.kube/config)")
	flags.StringVar(&f.join, "join", "", "a join credential's `file`, to trade for this host's own if there is no --kubeconfig file yet")
	flags.StringVar(&f.listen, "listen", defaultAddress, "the `host:port` for metrics, health and status; empty turns them off")
	flags.BoolVar(&f.once, "once", false, "run each probe once, make the Node right, and exit")
	flags.BoolVar(&f.dryRun, "dry-run", false, "log, and show in status and metrics, what would be written; write nothing")
	flags.Float64Var(&f.maxWriteRate, "max-write-rate", 1, "the most `writes` a second after a burst of 100, not counting the heartbeat; 0 for no limit")
	flags.IntVarP(&f.verbosity, "v", "v", 0, "log `level`: 2 adds held keys, 6 adds API requests")
	f.logFormat = bindChoice(cmd, "logging-format", "", "the log's format", "text", "json")
	return cmd
}

func (f *runFlags) run(cmd *cobra.Command) error {
	if !(f.maxWriteRate >= 0) { // which NaN is not
		return fmt.Errorf("--max-write-rate: %v is not 0 or more", f.maxWriteRate)
	}
	agent.TuneRuntime()
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	log := f.logger(cmd.ErrOrStderr())
	klog.SetLoggerWithOptions(log, klog.ContextualLogger(true))
	ctx := klog.NewContext(cmd.Context(), log)

	opts, err := f.openWith(ctx, cmd, sources.OpenSettled)
	if err == nil {
		// A fleet's shared inventory must not stop its checks; its keys are held.
		// Only a file that no host could use, and so has no columns, stops a single run.
		snapshot := opts.Sources.Snapshot()
		err = snapshot.Invalid(facts.Attribute)
		if f.once && snapshot.Facts[facts.Inventory].Columns == nil {
			err = snapshot.Invalid(facts.Attribute, facts.Inventory)
		}
	}
	if f.join != "" {
		if err != nil { // a host that cannot start must not use up its name
			return err
		}
		if err := f.joinCluster(ctx, opts.Name); err != nil {
			return err
		}
	}
	var clusterErr error
	opts.Cluster, opts.Kubeconfig, clusterErr = kube.AgentConfig(f.kubeconfig)
	if err := errors.Join(err, clusterErr); err != nil {
		return err
	}
	if log.V(6).Enabled() { // client-go would ask klog's global level, which is not ours
		opts.Cluster.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return transport.NewDebuggingRoundTripper(next, transport.DebugURLTiming)
		})
	}
	if warning := nameWarning(opts); warning != "" {
		log.Info("Warning: " + warning)
	}
	opts.Namespace = cmp.Or(f.namespace, credential.InstallOf(opts.Kubeconfig), budget.DefaultNamespace)
	opts.Log, opts.DryRun, opts.MaxWriteRate = log, f.dryRun, f.maxWriteRate
	a, err := agent.New(opts)
	if err != nil {
		return err
	}
	if f.once {
		if err = a.Once(ctx); errors.Is(err, agent.ErrHeld) {
			return errNo // the log says what it waits for
		}
		return err
	}
	return a.Daemon(ctx, f.listen, reload)
}

// joinCluster makes sure that the kubeconfig file has node's own credential.
func (f *runFlags) joinCluster(ctx context.Context, node string) error {
	switch {
	case f.kubeconfig == "":
		return errors.New("--join needs --kubeconfig, the file to keep this host's own credential in")
	case filepath.Clean(f.join) == filepath.Clean(f.kubeconfig):
		return errors.New("--join and --kubeconfig name one file; this host's own credential needs another")
	case !f.dryRun:
		return credential.Join(ctx, f.join, f.kubeconfig, node)
	}
	if _, err := os.Stat(f.kubeconfig); err != nil {
		return fmt.Errorf("this host has not joined, and a dry run does not join: %w", err)
	}
	return nil
}

func (f *runFlags) logger(w io.Writer) klog.Logger {
	// From level 8 client-go logs bodies, and a renewed token is one.
	level := min(f.verbosity, 7)
	if f.logFormat.value == "json" {
		return logr.FromSlogHandler(slog.NewJSONHandler(w, &slog.HandlerOptions{Level: slog.Level(-level)}))
	}
	return textlogger.NewLogger(textlogger.NewConfig(textlogger.Verbosity(level), textlogger.Output(w)))
}
