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

	"github.com/muster/muster/internal/facts"
	"github.com/muster/muster/internal/textfile"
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

// kubeletFlags compares a running kubelet's labels and taints with its Node. A
// kubelet applies them only to a Node that it creates.
func kubeletFlags(root string, node *corev1.Node) (findings []Finding) {
	args := kubeletArgs(root)
	if args == nil {
		return nil
	}
	flags := pflag.NewFlagSet("kubelet", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	labels, taints := flags.StringSlice("node-labels", nil, ""), flags.StringSlice("register-with-taints", nil, "")
	config := flags.String("config", "", "")
	if err := flags.Parse(args); err != nil {
		return []Finding{{"kubelet", Warning, "cannot read its flags: " + err.Error(), "compare its --node-labels and --register-with-taints with the Node"}}
	}
	if *config != "" && len(*taints) == 0 {
		*taints = configuredTaints(filepath.Join(root, *config))
	}

	ignored := slices.DeleteFunc(*labels, func(label string) bool {
		key, value, _ := strings.Cut(label, "=")
		have, there := node.Labels[strings.TrimSpace(key)]
		return label == "" || there && have == strings.TrimSpace(value)
	})
	if list := strings.Join(ignored, ","); list != "" {
		findings = append(findings, Finding{"kubelet labels", Problem, "the Node lacks " + list + "; a kubelet labels only a Node that it creates",
			"give muster --node-labels=" + list})
	}
	ignored = slices.DeleteFunc(*taints, func(spec string) bool {
		t, err := taint.Parse(spec)
		_, there := taint.Find(node.Spec.Taints, t)
		return err != nil || there
	})
	if list := strings.Join(ignored, ","); list != "" {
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

// configuredTaints returns none if the file cannot be read, as it often cannot
// without root.
func configuredTaints(path string) (specs []string) {
	var config struct{ RegisterWithTaints []corev1.Taint }
	if file, err := textfile.Read(path, 1<<20); err != nil || yaml.Unmarshal(file.Text, &config) != nil {
		return nil
	}
	for _, t := range config.RegisterWithTaints {
		specs = append(specs, t.ToString())
	}
	return specs
}
