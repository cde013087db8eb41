package cli

import (
	"cmp"
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/admin/doctor"
	"github.com/muster/muster/internal/cluster/credential"
	"github.com/muster/muster/internal/cluster/kube"
)

func newDoctor() *cobra.Command {
	var (
		f    fleetFlags
		node nodeFlags
		exam doctor.Exam
	)
	cmd := &cobra.Command{
		Use:   "doctor [NODE...]",
		Short: "Check an installation, and say how to fix it",
		Long: `Check the cluster, what these credentials may write, that each agent is confined
to its Node, the DaemonSet's pods, the agents, their checks and gates, and this
machine's sources and kubelet. An admin's credentials find every install, and
impersonate its agents. Run it on a node with the agent's credentials to see what
the agent sees. Every write is a dry run. It exits 2 if it finds a problem.`,
		Example: `  muster doctor
  muster doctor --kubeconfig /var/lib/muster/kubeconfig --config /etc/muster/config.yaml`,
	}
	f.bind(cmd)
	node.bindSources(cmd)
	f.bindNamespace(cmd)
	bindOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) (err error) {
		if exam.Nodes, err = f.selection(names); err != nil {
			return err
		}
		kubeconfig := cmp.Or(f.kubeconfig, os.Getenv("KUBECONFIG"))
		var findings []doctor.Finding
		opts, err := node.open(cmd.Context(), cmd)
		if err != nil {
			for line := range strings.SplitSeq(err.Error(), "\n") {
				findings = append(findings, doctor.Finding{Check: "config", Status: doctor.Problem, Detail: line, Fix: "correct it, and check with `muster validate`"})
			}
		} else if runtime.GOOS == "linux" {
			snapshot := opts.Sources.Snapshot()
			findings, exam.Checks = doctor.Sources(snapshot.Facts), snapshot.Config.Checks
		}
		exam.Name, exam.HostRoot = opts.Name, node.hostRoot

		if exam.Config, err = f.config(); err == nil {
			exam.Credential = credential.Adopt(exam.Config, kubeconfig)
			exam.Client, err = kube.New(exam.Config)
		}
		switch {
		case errors.Is(err, kube.ErrLogin):
			findings = append(findings, doctor.Finding{Check: "identity", Status: doctor.Problem, Detail: err.Error(), Fix: "log in as you do for kubectl"})
		case err != nil:
			findings = append(findings, doctor.Finding{Check: "server", Status: doctor.Problem, Detail: err.Error(), Fix: "give --kubeconfig a working file"})
		default:
			exam.Install = f.search(exam.Client)
			findings = append(exam.Cluster(cmd.Context()), findings...)
		}
		isProblem := func(f doctor.Finding) bool { return f.Status == doctor.Problem }
		return cmp.Or(show(cmd, findings, printFindings), noIf(slices.ContainsFunc(findings, isProblem)))
	}
	return cmd
}

func printFindings(cmd *cobra.Command, findings []doctor.Finding) error {
	colors := map[doctor.Status]color{doctor.OK: green, doctor.Warning: yellow, doctor.Problem: red}
	var rows [][]cell
	for _, f := range findings {
		rows = append(rows, append([]cell{{string(f.Status), colors[f.Status]}}, cells(f.Check, f.Detail)...))
		if f.Fix != "" {
			rows = append(rows, cells("", "", "fix: "+f.Fix))
		}
	}
	return printTable(cmd, rows)
}
