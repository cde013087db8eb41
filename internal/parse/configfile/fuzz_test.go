package configfile

import (
	"strings"
	"testing"
	"testing/fstest"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/probe"
)

// assertSound checks what the rest of muster assumes of a Config.
func assertSound(t *testing.T, c *config.Config) {
	t.Helper()
	for _, rule := range c.Rules {
		for _, e := range rule.Entries {
			key := e.Key
			if e.KeyTemplate != nil {
				key.Name = e.KeyTemplate.Sample()
			}
			must(t, key.Validate(e.Value.Sample()))
		}
	}
	for _, c := range c.Checks {
		unbudgeted := c.Taint != nil && c.Taint.Effect == corev1.TaintEffectNoExecute && c.Budget == nil
		orphaned := c.Taint == nil && (c.Gate != "" || c.Budget != nil)
		_, streamed := c.Probe.(probe.Log)
		if unbudgeted || orphaned || (c.Probe == nil) == (c.Expect == nil) || !validName(c.Name) ||
			!streamed && min(c.Interval, c.Timeout) < minDuration || min(c.FailureThreshold, c.SuccessThreshold) < 1 {
			t.Errorf("unsound check %+v", c)
		}
	}
}

func FuzzFile(f *testing.F) {
	for _, seed := range []string{
		everything, limited, "", "- a", "? [a]\n: b", "a: &a [*a]", header + "labels: &a {<<: *a}", header + "rules: [{when: ! a}, ~]",
		header + "checks: [&a {name: a, diskFree: {path: /, min: 1Gi}}, {<<: *a, name: b, taint: {key: k, effect: NoExecute}, maxNodes: 1}]",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// Without these fields, the file cannot make us open any other.
		if strings.Contains(text, "npdPlugins") || strings.Contains(text, "include") || strings.Contains(text, "nfdRules") {
			return
		}
		l := &loader{files: fstest.MapFS{}, items: map[string]int{}, flags: config.Flags{Config: "m.yaml", AttributePrefix: config.DefaultAttributePrefix}, config: &config.Config{}}
		l.loadFile("m.yaml", []byte(text))
		if _, err := l.finish(); err == nil {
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
		c, err := Load(hostfs.OS, config.Flags{Labels: []string{labels}, Taints: []string{taints}, Annotations: []string{annotation}})
		if err == nil {
			assertSound(t, c)
		} else if !strings.HasPrefix(err.Error(), "--node-") && !strings.HasPrefix(err.Error(), "flags: ") {
			t.Errorf("no flag is named: %v", err)
		}
	})
}

func FuzzPlugin(f *testing.F) {
	for _, seed := range []string{
		npdPlugin, "", "[]", "null", `{"rules": 1}`, `{"plugin": "custom", "rules": [{}]}`,
		`{"plugin": "kmsg", "lookback": "5m", "bufferSize": 2, ` + oneLogRule + "}",
		`{"plugin": "filelog", "logPath": "/a", "pluginConfig": {"timestamp": "^.", "timestampFormat": "5", "message": ".*"}, ` + oneLogRule + "}",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		checks, _ := parseNPD([]byte(text))
		assertSound(t, &config.Config{Checks: checks})
	})
}
