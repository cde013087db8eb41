package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/fleet"
	"github.com/muster/muster/internal/kube"
	"github.com/muster/muster/internal/textfile"
)

const maxManifest = 16 << 20

func newFit() *cobra.Command {
	var (
		f             fleetFlags
		file, podName string
	)
	cmd := &cobra.Command{
		Use:   "fit (-f FILE | --pod NAMESPACE/NAME) [NODE...]",
		Short: "Explain where a pod can run, and why not elsewhere",
		Long: `List the Nodes that accept a pod, and everything that blocks it on each of the
rest. FILE has one Pod, one workload with a pod template, or just nodeSelector,
nodeAffinity and tolerations; 16 MiB at most. It exits 2 if no Node fits.`,
		Example: `  muster fit -f deployment.yaml
  muster fit --pod shop/cart-7d9c gpu-07`,
	}
	f.bind(cmd)
	cmd.Flags().StringVarP(&file, "filename", "f", "", "the manifest `file`, or - for standard input")
	cmd.Flags().StringVar(&podName, "pod", "", "an existing pod, as `namespace/name`")
	cmd.MarkFlagsOneRequired("filename", "pod")
	cmd.MarkFlagsMutuallyExclusive("filename", "pod")
	output := bindOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) (err error) {
		var pod *corev1.Pod
		if cmd.Flags().Changed("filename") {
			if pod, err = readWorkload(cmd.InOrStdin(), file); err != nil {
				return err
			}
		}
		p, err := f.pick(cmd, names)
		if err == nil && pod == nil {
			pod, err = getPod(cmd.Context(), p.client, podName)
		}
		if err != nil {
			return err
		}
		usage, err := fleet.ReadUsage(cmd.Context(), p.client, pod, p.nodes)
		if err != nil {
			return err
		}
		verdicts := fleet.Fit(pod, p.nodes, usage)
		if err := errors.Join(printVerdicts(cmd, pod, verdicts, output.json()), p.unresolved); err != nil {
			return err
		}
		if !slices.ContainsFunc(verdicts, func(v fleet.Verdict) bool { return v.Fits }) {
			return errNo
		}
		return nil
	}
	return cmd
}

func readWorkload(stdin io.Reader, path string) (pod *corev1.Pod, err error) {
	var file textfile.File
	if path == "-" {
		path = "standard input"
		file.Text, err = textfile.ReadAll(stdin, maxManifest)
	} else if file, err = textfile.Read(path, maxManifest); err != nil {
		return nil, err
	}
	if err == nil {
		pod, err = fleet.ReadWorkload(file.Text)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return pod, nil
}

func getPod(ctx context.Context, client *kube.Client, fullName string) (*corev1.Pod, error) {
	namespace, name, _ := strings.Cut(fullName, "/")
	if namespace == "" || name == "" {
		return nil, fmt.Errorf("--pod: %q is not NAMESPACE/NAME", fullName)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	pod, err := client.Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read Pod %s: %w", fullName, err)
	}
	pod.Name, pod.Spec.NodeName = "Pod/"+name, "" // the question is where else it could run
	return pod, nil
}

func printVerdicts(cmd *cobra.Command, pod *corev1.Pod, verdicts []fleet.Verdict, asJSON bool) error {
	if asJSON {
		return printJSON(cmd, struct {
			Nodes        []fleet.Verdict `json:"nodes"`
			NotEvaluated []string        `json:"notEvaluated"`
		}{verdicts, fleet.NotEvaluated})
	}
	var fitting, blocked [][]cell
	for _, v := range verdicts {
		if v.Fits {
			fitting = append(fitting, []cell{{text: v.Node}, {"yes", green}})
		}
		row := []cell{{text: v.Node}, {"no", red}}
		for _, b := range v.Blockers {
			blocked, row = append(blocked, append(row, cell{text: b.Detail})), cells("", "")
		}
	}
	err := printTable(cmd, slices.Concat([][]cell{cells("NODE", "FITS", "BLOCKERS")}, fitting, blocked))
	printLines(cmd.ErrOrStderr(), "", fmt.Sprintf("%d of %d Nodes accept %s. Not evaluated: %s.",
		len(fitting), len(verdicts), pod.Name, strings.Join(fleet.NotEvaluated, ", ")))
	return err
}
