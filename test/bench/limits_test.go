//go:build bench

package bench_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/test/rig"
)

const (
	peakGoal = 100 // MiB, in a pod of 128
	header   = "apiVersion: muster.internal/v1\n"
	nfdStart = "apiVersion: nfd.k8s-sigs.io/v1alpha1\nkind: NodeFeatureRule\nmetadata: {name: NAME}\nspec:\n  rules:\n"
)

// fill repeats a line, with each "#" in it replaced by its number, for as long as the text stays within size.
func fill(size int, start, line string) string {
	text := []byte(start)
	for i := 0; ; i++ {
		next := strings.ReplaceAll(line, "#", fmt.Sprint(i))
		if len(text)+len(next) > size-100 { // which leaves room for an edit
			return string(text)
		}
		text = append(text, next...)
	}
}

// repeat is fill for a limit on how many lines there may be.
func repeat(count int, start, line string) string {
	var text strings.Builder
	for i := range count {
		text.WriteString(strings.ReplaceAll(line, "#", fmt.Sprint(i)))
	}
	return start + text.String()
}

// many returns count files in a directory, with NAME in their text replaced by each one's name.
func many(count int, dir, text string) map[string]string {
	files := map[string]string{}
	for i := range count {
		name := fmt.Sprintf("f%03d", i)
		files[dir+"/"+name] = strings.ReplaceAll(text, "NAME", name)
	}
	return files
}

// BenchmarkLargestInputs starts an agent on the most that each limit allows, and
// then reloads it, which has two configs in memory at once.
func BenchmarkLargestInputs(b *testing.B) {
	const nfdRule = "  - {name: r#, labels: {example.com/NAME: v#}, matchFeatures: [{feature: cpu.cpuid, matchExpressions: {F#: {op: Exists}}}]}\n"
	const monitor = `{"plugin": "filelog", "logPath": "/var/log/x", "pluginConfig": {"timestamp": "^.{15}", "message": ": (.*)", "timestampFormat": "Jan _2 15:04:05"}, "source": "s", "rules": [`
	inputs := map[string]struct {
		config string
		files  map[string]string
	}{
		"an inventory of short rows": {"inventory: big.csv\n", map[string]string{"big.csv": fill(16*mebibyte, "host,rack\n", "h#,r\n")}},
		"a config of rules":          {repeat(9999, "rules:\n", "  - {when: cpu-count > #, labels: {a: v#}}\n"), nil},
		"a config of labels":         {repeat(9999, "rules:\n- when: cpu-count\n  labels:\n", "    k#: v\n"), nil},
		"keys that read labels":      {repeat(4999, "rules:\n", "  - {when: '!label-a#-x', labels: {'k#-${host-arch}': v}}\n  - {labels: {'a#-${host-arch}': v}}\n"), nil},
		"1 MiB of labels":            {fill(mebibyte, "rules:\n- when: cpu-count\n  labels:\n", "    k#: v\n"), nil},
		"1 MiB of checks":            {fill(mebibyte, "checks:\n", "  - {name: c#, file: /, condition: Many}\n"), nil},
		"200 templates": {"nfdRules: nfd/*\n", map[string]string{
			"nfd/a":             repeat(200, nfdStart, "  - {name: r#, labelsTemplate: \"{{ range .kernel.loadedmodule }}r#-{{ .Name }}=true\\n{{ end }}\", matchFeatures: [{feature: kernel.loadedmodule, matchName: {op: Exists}}]}\n"),
			"root/proc/modules": repeat(500, "", "module_# 16384 0 - Live 0x0\n"),
		}},
		"feature files of short keys": {"featureFiles: features\n", many(4, "features", fill(64_000, "", "NAME#\n"))},
		"a file of bare rules":        {repeat(9999, "rules:\n", "  - {hosts: [a#, b, c, d, e, f, g]}\n"), nil},
		"1,000 feature files":         {"featureFiles: features\n", many(1000, "features", repeat(5, "", "NAME-#\n"))},
		"a config of globs":           {fill(mebibyte, "takeOver:\n", "- k#*\n"), nil},
		"a config of checks":          {repeat(1000, "checks:\n", "  - {name: c#, file: /, condition: Many}\n"), nil},
		"a config of log checks":      {repeat(1000, "checks:\n", "  - {name: c#, kernelLog: 'fault # .*', condition: Many}\n"), nil},
		"a monitor file":              {"npdPlugins: m.json\n", map[string]string{"m.json": repeat(999, monitor, `{"type": "temporary", "reason": "R#", "pattern": "p#"},`) + `{"type": "temporary", "reason": "Last", "pattern": "p"}]}`}},
		"a file of NodeFeatureRules":  {"nfdRules: nfd/*\n", many(1, "nfd", repeat(7500, nfdStart, nfdRule))},
		"256 such files":              {"nfdRules: nfd/*\n", many(256, "nfd", fill(mebibyte/256, nfdStart, nfdRule))},
		"256 included files":          {"include: more/*\n", many(256, "more", repeat(39, header+"rules:\n", "  - {when: cpu-count > #, labels: {a: v#}}\n"))},
		"256 feature files":           {"featureFiles: features\n", many(256, "features", fill(64<<10, "", "NAME-#\n"))},
	}
	r := rig.Private(b)
	for i, name := range slices.Sorted(maps.Keys(inputs)) {
		m := r.Machine(fmt.Sprint("large-", i), inputs[name].config)
		for path, text := range inputs[name].files {
			m.Write(path, text)
		}
		p := spawn(m, rig.Binary, m.Args("run", "--listen=")...)
		var peak float64
		// watch goes on until the Node has the annotation, or the agent has refused its input.
		watch := func(annotation string) {
			for tick, end := time.Tick(20*time.Millisecond), time.Now().Add(rig.Patience); !p.Exited() && time.Now().Before(end); <-tick {
				if peak = max(peak, peakResident(p)); strings.Contains(p.Log(), annotation) {
					return
				}
			}
		}
		watch("Created the Node")
		m.Configure(inputs[name].config + "annotations: {again: 'yes'}")
		watch("annotation  again")
		outcome := "runs"
		if p.Exited() {
			outcome = fmt.Sprintf("refused: %.150s", strings.ReplaceAll(p.Log(), m.Dir, ""))
		}
		report("peak, "+name, peak, peakGoal, "MiB", outcome)
		p.Stop(os.Kill)
	}
}
