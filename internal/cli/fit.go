package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/internal/admin/fit"
	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/parse/textfile"
)

const maxManifest = 16 << 20

type fitFlags struct {
	fleetFlags
	file, pod, workloadNamespace string
}

func newFit() *cobra.Command {
	var f fitFlags
	cmd := &cobra.Command{
		Use:   "fit (-f FILE | --pod NAMESPACE/NAME) [NODE...]",
		Short: "Explain where a pod can run, and why not elsewhere",
		Long: `List the Nodes that accept a pod, and everything that blocks it on each of the
rest. FILE has Pods and workloads with a pod template, or just nodeSelector,
nodeAffinity and tolerations; 16 MiB at most. Each pod is sent to the API server
as a dry run, which stores nothing. It exits 2 if some workload fits no Node.`,
		Example: `  muster fit -f deployment.yaml
  helm template shop ./chart | muster fit --workload-namespace shop -f -
  muster fit --pod shop/cart-7d9c gpu-07`,
		RunE: f.run,
	}
	f.bind(cmd)
	cmd.Flags().StringVarP(&f.file, "filename", "f", "", "the manifest `file`, or - for standard input")
	cmd.Flags().StringVar(&f.pod, "pod", "", "an existing pod, as `namespace/name`")
	cmd.Flags().StringVar(&f.workloadNamespace, "workload-namespace", "", "the `namespace` of workloads that name none (default the context's)")
	cmd.MarkFlagsOneRequired("filename", "pod")
	cmd.MarkFlagsMutuallyExclusive("filename", "pod")
	cmd.MarkFlagsMutuallyExclusive("workload-namespace", "pod")
	bindOutput(cmd)
	return cmd
}

func (f *fitFlags) run(cmd *cobra.Command, names []string) (err error) {
	// The server's advice on a trial pod's style says nothing of where it fits.
	rest.SetDefaultWarningHandler(rest.NoWarnings{})

	var workloads []fit.Workload
	fromFile := cmd.Flags().Changed("filename")
	if fromFile {
		if workloads, err = readWorkloads(cmd.InOrStdin(), f.file); err != nil {
			return err
		}
	}
	p, err := f.pick(cmd, names)
	if err != nil {
		return err
	}
	if !fromFile {
		if workloads, err = fit.ExistingPod(cmd.Context(), p.client, f.pod); err != nil {
			return err
		}
	}
	namespace := cmp.Or(f.workloadNamespace, kube.OwnNamespace(f.kubeconfig, f.context))
	answers, err := fit.Ask(cmd.Context(), p.client, workloads, p.nodes, namespace)
	if err != nil {
		return err
	}
	if err := errors.Join(printAnswers(cmd, answers), workloadErrors(workloads), p.unresolved); err != nil {
		return err
	}
	for _, a := range answers {
		if surely, perhaps := a.Accepting(); surely+perhaps == 0 {
			return errNo
		}
	}
	return nil
}

func readWorkloads(stdin io.Reader, path string) (workloads []fit.Workload, err error) {
	var text []byte
	if path == "-" {
		path = "standard input"
		text, err = textfile.ReadAll(stdin, maxManifest)
	} else if text, err = textfile.Read(hostfs.OS, path, maxManifest); err != nil {
		return nil, err
	}
	if err == nil {
		workloads, err = fit.ReadWorkloads(text)
	}
	if len(workloads) == 1 {
		err = workloadErrors(workloads) // nothing is left to ask the cluster
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return workloads, nil
}

func workloadErrors(workloads []fit.Workload) error {
	var errs []error
	for _, w := range workloads {
		if w.Err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", w.Name, w.Err))
		}
	}
	return errors.Join(errs...)
}

// answerRows has the Nodes that fit, those that may, and then a row for each blocker.
func answerRows(a fit.Answer) [][]cell {
	var fitting, doubtful, blocked [][]cell
	for _, v := range a.Nodes {
		if len(v.Doubts) > 0 {
			doubtful = append(doubtful, []cell{{text: v.Node}, {"maybe", yellow}, {text: strings.Join(v.Doubts, "; ")}})
		} else if v.Fits {
			fitting = append(fitting, []cell{{text: v.Node}, {"yes", green}})
		}
		row := []cell{{text: v.Node}, {"no", red}}
		for _, b := range v.Blockers {
			blocked = append(blocked, append(row, cell{text: b.Detail}))
			row = cells("", "")
		}
	}
	return slices.Concat(fitting, doubtful, blocked)
}

func printAnswers(cmd *cobra.Command, answers []fit.Answer) error {
	titles := answerTitles(answers)
	for i, a := range answers {
		for _, warning := range a.Warnings {
			warn(cmd, titles[i]+": "+warning)
		}
	}
	switch only := answers[0]; {
	case len(answers) == 1 && only.Error != "":
		return nil
	case !wantsJSON(cmd):
		return printAnswerTable(cmd, answers, titles)
	case len(answers) == 1:
		return printJSON(cmd, struct {
			Nodes        []fit.Verdict `json:"nodes"`
			NotEvaluated []string      `json:"notEvaluated"`
			Warnings     []string      `json:"warnings,omitempty"`
		}{only.Nodes, fit.NotEvaluated, only.Warnings})
	}
	return printJSON(cmd, struct {
		Workloads    []fit.Answer `json:"workloads"`
		NotEvaluated []string     `json:"notEvaluated"`
	}{answers, fit.NotEvaluated})
}

// answerTitles adds the namespace where a kind and a name are not enough.
func answerTitles(answers []fit.Answer) []string {
	count := map[string]int{}
	for _, a := range answers {
		count[a.Workload]++
	}
	titles := make([]string, len(answers))
	for i, a := range answers {
		titles[i] = a.Workload
		if count[a.Workload] > 1 && a.Namespace != "" {
			titles[i] = a.Namespace + "/" + a.Workload
		}
	}
	return titles
}

func printAnswerTable(cmd *cobra.Command, answers []fit.Answer, titles []string) error {
	rows := [][]cell{cells("WORKLOAD", "NODE", "FITS", "BLOCKERS")}
	var summary []string
	for i, a := range answers {
		if a.Error != "" {
			continue
		}
		for _, row := range answerRows(a) {
			title := titles[i]
			if row[0].text == "" {
				title = "" // a further blocker on the same Node
			}
			rows = append(rows, slices.Concat(cells(title), row))
		}
		surely, perhaps := a.Accepting()
		line := fmt.Sprintf("%d of %d Nodes accept %s", surely, len(a.Nodes), titles[i])
		if perhaps > 0 {
			line += fmt.Sprintf(", and %d may", perhaps)
		}
		summary = append(summary, line+".")
	}
	summary = append(summary, "Not evaluated: "+strings.Join(fit.NotEvaluated, ", ")+".")

	separator := "\n"
	if len(answers) == 1 { // which needs no column for its name
		separator = " "
		for i := range rows {
			rows[i] = rows[i][1:]
		}
	}
	err := printTable(cmd, rows)
	printLines(cmd.ErrOrStderr(), "", strings.Join(summary, separator))
	return err
}
