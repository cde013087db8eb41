package doctor

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/parse/textfile"
	"github.com/muster/muster/pkg/taint"
)

// Sources reports the sources that cannot be read, whose keys an agent holds.
func Sources(set facts.Set) (findings []Finding) {
	for _, source := range set.Sorted() {
		switch {
		case source.Invalid:
			findings = append(findings, Finding{"source " + source.Name, Problem, source.Err.Error(), "correct the file; its keys are held until then"})
		case errors.Is(source.Err, facts.ErrNoRow):
			findings = append(findings, Finding{"source " + source.Name, Warning, source.Err.Error(), "add the row; its keys are held until then"})
		case source.Err != nil:
			findings = append(findings, Finding{"source " + source.Name, Warning, source.Err.Error(),
				"if a rule needs it, make it readable at that path; its keys are held until then"})
		}
	}
	if findings == nil {
		return []Finding{{"sources", OK, "all can be read", ""}}
	}
	return findings
}

// A kubelet is the one that runs on this machine.
type kubelet struct {
	// node is nil if there is none, or its Node is not examined.
	node *corev1.Node
	// labels and taints are those that it registers with.
	labels []string
	taints []corev1.Taint
	// allTaints is false if it may have more, in files that were not read.
	allTaints bool
	err       error
}

func readKubelet(root string, node *corev1.Node) kubelet {
	args := kubeletArgs(root)
	if args == nil || node == nil {
		return kubelet{}
	}
	flags := pflag.NewFlagSet("kubelet", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	labels, specs := flags.StringSlice("node-labels", nil, ""), flags.StringSlice("register-with-taints", nil, "")
	config := flags.String("config", "", "")
	flags.String("config-dir", "", "")
	if err := flags.Parse(args); err != nil {
		return kubelet{node: node, err: err}
	}
	k := kubelet{node: node, labels: *labels, allTaints: !flags.Changed("config-dir")}
	for _, spec := range *specs {
		if t, err := taint.Parse(spec); err == nil {
			k.taints = append(k.taints, t)
		}
	}
	if *config != "" && len(*specs) == 0 {
		var err error
		k.taints, err = configuredTaints(filepath.Join(root, *config))
		k.allTaints = k.allTaints && err == nil
	}
	return k
}

// findings compares the kubelet's labels and taints with its Node. It applies
// them only to a Node that it creates.
func (k kubelet) findings(checks []checkTaint) (findings []Finding) {
	if k.node == nil {
		return nil
	}
	if k.err != nil {
		return []Finding{{"kubelet", Warning, "cannot read its flags: " + k.err.Error(), "compare its --node-labels and --register-with-taints with the Node"}}
	}
	var labels, taints []string
	for _, label := range k.labels {
		key, value, _ := strings.Cut(label, "=")
		if have, there := k.node.Labels[strings.TrimSpace(key)]; label != "" && (!there || have != strings.TrimSpace(value)) {
			labels = append(labels, label)
		}
	}
	for _, t := range k.taints {
		lifted := slices.ContainsFunc(checks, func(c checkTaint) bool { return c.node == k.node && c.gate && c.taint.MatchTaint(&t) })
		if !hasTaint(k.node.Spec.Taints, t) && !lifted {
			taints = append(taints, t.ToString())
		}
	}
	if list := strings.Join(labels, ","); list != "" {
		findings = append(findings, Finding{"kubelet labels", Problem, "the Node lacks " + list + "; a kubelet labels only a Node that it creates",
			"give muster --node-labels=" + list})
	}
	if list := strings.Join(taints, ","); list != "" {
		findings = append(findings, Finding{"kubelet taints", Warning, "the Node lacks " + list + "; a kubelet taints only a Node that it creates",
			"unless it was lifted on purpose, give muster --node-taints=" + list})
	}
	if findings == nil {
		return []Finding{{"kubelet", OK, "its label and taint flags are in effect", ""}}
	}
	return findings
}

func kubeletArgs(root string) []string {
	processes, _ := os.ReadDir(filepath.Join(root, "proc"))
	for _, process := range processes {
		line, _ := os.ReadFile(filepath.Join(root, "proc", process.Name(), "cmdline")) // it may be gone, or no process
		if args := strings.Split(string(line), "\x00"); filepath.Base(args[0]) == "kubelet" {
			return args[1:]
		}
	}
	return nil
}

// configuredTaints reads a kubelet's config, which often takes root.
func configuredTaints(path string) ([]corev1.Taint, error) {
	text, err := textfile.Read(hostfs.OS, path, 1<<20)
	if err != nil {
		return nil, err
	}
	var config struct{ RegisterWithTaints []corev1.Taint }
	err = yaml.Unmarshal(text, &config)
	return config.RegisterWithTaints, err
}
