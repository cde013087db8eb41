package main

import (
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/doctor"
	"github.com/muster/muster/internal/enroll"
	"github.com/muster/muster/internal/kube"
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
		Long: `Check the cluster, what these credentials may write, and this machine's sources
and kubelet. Run it on a node with the agent's credentials to see what the agent
sees. Every write is a dry run. It exits 2 if it finds a problem.`,
		Example: `  muster doctor
  muster doctor --kubeconfig /var/lib/muster/kubeconfig --config /etc/muster/config.yaml`,
	}
	f.bind(cmd)
	node.bindSources(cmd)
	bindNamespace(cmd, &exam.Namespace)
	output := bindOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) (err error) {
		if exam.Nodes, err = f.selection(names); err != nil {
			return err
		}
		var findings []doctor.Finding
		opts, err := node.open(cmd.Context(), cmd)
		if err != nil {
			for line := range strings.SplitSeq(err.Error(), "\n") {
				findings = append(findings, doctor.Finding{Check: "config", Status: doctor.Problem, Detail: line, Fix: "correct it, and check with `muster validate`"})
			}
		} else if runtime.GOOS == "linux" {
			findings = doctor.Sources(opts.Sources.Snapshot().Facts)
		}
		exam.Name, exam.HostRoot = opts.Name, node.hostRoot

		config, err := f.config()
		if err == nil {
			exam.Credential = enroll.Adopt(config, f.kubeconfig)
			exam.Client, err = kube.New(config)
		}
		if err != nil {
			findings = append(findings, doctor.Finding{Check: "server", Status: doctor.Problem, Detail: err.Error(), Fix: "give --kubeconfig a working file"})
		} else {
			findings = append(exam.Cluster(cmd.Context()), findings...)
		}
		if err := printFindings(cmd, findings, output.json()); err != nil {
			return err
		}
		if slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Status == doctor.Problem }) {
			return errNo
		}
		return nil
	}
	return cmd
}

func printFindings(cmd *cobra.Command, findings []doctor.Finding, asJSON bool) error {
	if asJSON {
		return printJSON(cmd, findings)
	}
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
