package config

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// assertSound checks what the rest of muster assumes of a Config.
func assertSound(t *testing.T, c *Config) {
	t.Helper()
	for _, rule := range c.Rules {
		for _, e := range rule.Entries {
			must(t, e.Key.Validate(e.Value.sample()))
		}
	}
	for _, c := range c.Checks {
		unbudgeted := c.Taint != nil && c.Taint.Effect == corev1.TaintEffectNoExecute && c.Budget == nil
		orphaned := c.Taint == nil && (c.Gate != "" || c.Budget != nil)
		if unbudgeted || orphaned || c.Probe == nil || !checkName.MatchString(c.Name) ||
			min(c.Interval, c.Timeout) < minDuration || min(c.FailureThreshold, c.SuccessThreshold) < 1 {
			t.Errorf("unsound check %+v", c)
		}
	}
}

func FuzzFile(f *testing.F) {
	for _, seed := range []string{
		everything, "", "- a", "? [a]\n: b", "a: &a [*a]", header + "labels: &a {<<: *a}", header + "rules: [{when: ! a}, ~]",
		header + "checks: [&a {name: a, diskFree: {path: /, min: 1Gi}}, {<<: *a, name: b, taint: {key: k, effect: NoExecute}, maxNodes: 1}]",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// Without this field, the file cannot make us open any other.
		text = strings.ReplaceAll(text, "npdPlugins", "")
		l := &loader{path: "m.yaml", config: &Config{}}
		l.loadFile([]byte(text))
		if l.crossCheck(); len(l.problems) == 0 {
			assertSound(t, l.config)
		}
		for _, p := range l.problems {
			if !strings.HasPrefix(p.err.Error(), "m.yaml:") || strings.HasPrefix(p.err.Error(), "m.yaml:0:") {
				t.Errorf("no file and line: %v", p.err)
			}
		}
	})
}

func FuzzFlags(f *testing.F) {
	f.Add("a=b, c", "k=v:NoSchedule,k:NoExecute", "a=b=c")
	f.Add("=,", "k=a:b:NoSchedule", "")
	f.Fuzz(func(t *testing.T, labels, taints, annotation string) {
		c, _, err := Load(Flags{Labels: []string{labels}, Taints: []string{taints}, Annotations: []string{annotation}})
		if err == nil {
			assertSound(t, c)
		} else if !strings.HasPrefix(err.Error(), "--node-") && !strings.HasPrefix(err.Error(), "flags: ") {
			t.Errorf("no flag is named: %v", err)
		}
	})
}

func FuzzTemplate(f *testing.F) {
	for _, seed := range []string{"", "a${cpu-count}b", "$${", "$$${a}", "${", "${}", "${label-${a}}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if template, err := parseTemplate(text); err == nil && len(template.Facts()) > strings.Count(text, "${") {
			t.Errorf("%q reads %q", text, template.Facts())
		}
		escaped, err := parseTemplate(strings.ReplaceAll(text, "${", "$${"))
		must(t, err)
		equal(t, text, escaped.sample())
	})
}

func FuzzPlugin(f *testing.F) {
	for _, seed := range []string{npdPlugin, "", "[]", "null", `{"rules": 1}`, `{"plugin": "custom", "rules": [{}]}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		checks, _ := parseNPD([]byte(text))
		assertSound(t, &Config{Checks: checks})
	})
}
