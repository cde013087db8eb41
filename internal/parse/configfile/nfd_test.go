package configfile

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
)

// nodeFeatureRule has its first rule on line 6.
func nodeFeatureRule(name string, rules ...string) string {
	return "apiVersion: nfd.k8s-sigs.io/v1alpha1\nkind: NodeFeatureRule\nmetadata: {name: " + name + "}\nspec:\n  rules:\n  - " + strings.Join(rules, "\n  - ") + "\n"
}

// loadNFD loads a config that reads files as nfd/a.yaml, nfd/b.yaml and so on.
func loadNFD(t *testing.T, text string, files ...string) (*config.Config, error) {
	t.Helper()
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "nfd"), 0o755))
	for i, file := range files {
		write(t, filepath.Join(dir, "nfd", string(rune('a'+i))+".yaml"), file)
	}
	return load(t, header+"nfdRules: [nfd/*.yaml, nfd/a.yaml]\n"+text, config.Flags{Config: filepath.Join(dir, "muster.yaml")})
}

func nfdSources(t *testing.T, files ...string) (sources []string) {
	t.Helper()
	c, err := loadNFD(t, "", files...)
	must(t, err)
	for _, rule := range c.NFD.Rules {
		sources = append(sources, rule.Source+" "+rule.Where+rule.Invalid)
	}
	return sources
}

func TestNodeFeatureRulesRunOnceByTheirObjectsName(t *testing.T) {
	got := nfdSources(t, nodeFeatureRule("z", "{name: my rule}", "{name: my rule}"), nodeFeatureRule("m", "{name: second}", "{name: first}"))
	equal(t, []string{"nfd/m/second b.yaml:6", "nfd/m/first b.yaml:7", "nfd/z/my_rule a.yaml:6", "nfd/z/my_rule#2 a.yaml:7"}, got)
}

func TestARuleFileSavedOnWindowsIsTheSame(t *testing.T) {
	clean := nodeFeatureRule("o", "name: r\n    labels: {a: b}", "name: s")
	windows := "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n")
	var wide []byte // as PowerShell's > writes it
	for _, unit := range utf16.Encode([]rune(windows)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, text := range []string{clean, windows, string(wide)} {
		equal(t, []string{"nfd/o/r a.yaml:6", "nfd/o/s a.yaml:8"}, nfdSources(t, text))
	}
}

func TestRuleFilesAreAPartOfTheConfig(t *testing.T) {
	rule := "{name: r, labels: {a: '@kernel.config.HZ'}, matchFeatures: [{feature: PCI.device}, {feature: kernel.config, matchExpressions: {XEN: {op: Exists}}}]}"
	c, err := loadNFD(t, "", nodeFeatureRule("o", rule))
	must(t, err)
	equal(t, facts.Demand{Facts: []string{"kernel-config.XEN", "kernel-config.HZ"}, Features: []string{"kernel.config", "pci.device"}}, c.NFD.Demand())
	other, err := loadNFD(t, "", nodeFeatureRule("o", rule, "{name: s}"))
	must(t, err)
	if c.Hash() == other.Hash() {
		t.Error("a changed rule leaves the hash as it was")
	}
}

func TestMistakesWithNodeFeatureRules(t *testing.T) {
	const (
		allowed = "nfdTaints: true\n"
		paced   = "rollout: {maxNodes: 1}\n"
		budget  = "budgets: {b: {maxNodes: 1}}\nnfdBudget: b\n"
	)
	plain := nodeFeatureRule("o", "{name: r}")
	taints := nodeFeatureRule("o", "{name: r, taints: [{key: x.io/t, effect: NoExecute}]}")
	for name, c := range map[string]struct{ config, file, want string }{
		"no opt-in":      {"", taints, `warning a.yaml:6: rule "r": its taints are left out`},
		"opted out":      {paced + "nfdTaints: false", taints, ""},
		"capped":         {allowed + paced + budget, taints, ""},
		"a budget alone": {budget, plain, "error muster.yaml:4: nfdBudget has no effect without nfdTaints"},
		"a check's taint": {
			allowed + budget + "checks: [{name: c, file: /f, taint: 'x.io/t:NoExecute', budget: b}]", taints,
			`error a.yaml:6: rule "r": taint x.io/t:NoExecute is also check "c"'s`,
		},
		"an invalid rule":  {"", nodeFeatureRule("o", "{name: r}", "{name: s, label: {}}"), `warning a.yaml:7: rule "s": it cannot run, so its keys are held`},
		"not YAML":         {"", nodeFeatureRule("o", "{name: r}", "name: a: b"), "error a.yaml:7: not valid YAML"},
		"an empty file":    {"", "", "error a.yaml:1: the file is empty"},
		"one name twice":   {"", plain + "---\n" + plain, `warning a.yaml:8: NodeFeatureRule "o" is also at a.yaml:1`},
		"no feature files": {"", nodeFeatureRule("o", "{name: r, matchFeatures: [{feature: local.label}]}"), `warning a.yaml:6: rule "r" reads feature files`},
	} {
		t.Run(name, func(t *testing.T) {
			loaded, err := loadNFD(t, c.config, c.file)
			level, texts := "warning", []string{}
			for _, err := range each(err) {
				level, texts = "error", append(texts, err.Error())
			}
			if err == nil {
				texts = loaded.Warnings
			}
			wantLevel, want, _ := strings.Cut(c.want, " ")
			isWanted := func(text string) bool { return level == wantLevel && strings.Contains(text, "/"+want) }
			if len(texts) != min(len(want), 1) || want != "" && !slices.ContainsFunc(texts, isWanted) {
				t.Errorf("got %s %q, want %q", level, texts, c.want)
			}
		})
	}
}
