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

// kubeletFlags compares a running kubelet's labels and taints with its Node. A
// kubelet applies them only to a Node that it creates.
func kubeletFlags(root string, node *corev1.Node, checks []checkTaint) (findings []Finding) {
	args := kubeletArgs(root)
	if args == nil {
		return nil
	}
	flags := pflag.NewFlagSet("kubelet", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	labels, taints := flags.StringSlice("node-labels", nil, ""), flags.StringSlice("register-with-taints", nil, "")
	config := flags.String("config", "", "")
	flags.String("config-dir", "", "")
	if err := flags.Parse(args); err != nil {
		return []Finding{{"kubelet", Warning, "cannot read its flags: " + err.Error(), "compare its --node-labels and --register-with-taints with the Node"}}
	}
	known := !flags.Changed("config-dir") // its files may have taints too
	if *config != "" && len(*taints) == 0 {
		var err error
		*taints, err = configuredTaints(filepath.Join(root, *config))
		known = known && err == nil
	}
	gates := slices.DeleteFunc(slices.Clone(checks), func(c checkTaint) bool { return c.node != node || !c.gate })
	if known {
		findings = unregisteredGates(gates, *taints)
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
		lifted := slices.ContainsFunc(gates, func(gate checkTaint) bool { return gate.taint.MatchTaint(&t) })
		return err != nil || there || lifted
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

// unregisteredGates finds the gates that leave a new Node open to pods: a
// DaemonSet's agent comes too late to close them.
func unregisteredGates(gates []checkTaint, registered []string) (findings []Finding) {
	for _, gate := range gates {
		matches := func(spec string) bool {
			t, err := taint.Parse(spec)
			return err == nil && gate.taint.MatchTaint(&t)
		}
		if gate.inPod && !slices.ContainsFunc(registered, matches) {
			findings = append(findings, Finding{"gates", Warning,
				"the kubelet does not register with " + gate.taint.ToString() + ", so gate " + gate.check + " does not protect a new Node", registerTaint})
		}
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
func configuredTaints(path string) (specs []string, err error) {
	file, err := textfile.Read(path, 1<<20)
	if err != nil {
		return nil, err
	}
	var config struct{ RegisterWithTaints []corev1.Taint }
	if err := yaml.Unmarshal(file.Text, &config); err != nil {
		return nil, err
	}
	for _, t := range config.RegisterWithTaints {
		specs = append(specs, t.ToString())
	}
	return specs, nil
}
