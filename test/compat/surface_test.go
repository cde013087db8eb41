//go:build compat

package compat_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/test/rig"
)

// A surface is a set of things that users may depend on, each as a line of text.
type surface map[string]bool

func (s surface) add(parts ...string) { s[strings.Join(parts, " ")] = true }

// nothingHasGone compares the surfaces of both versions. The released one must
// have each of the examples, which shows that it was read properly.
func nothingHasGone(t *testing.T, read func(*testing.T, version) surface, examples ...string) {
	released, current := versions(t)
	var before, now surface
	if !t.Run(released.name, func(t *testing.T) { before = read(t, released) }) || !t.Run(current.name, func(t *testing.T) { now = read(t, current) }) {
		return
	}
	for _, example := range examples {
		if !before[example] {
			t.Errorf("the release seems to lack %q", example)
		}
	}
	for _, line := range slices.Sorted(maps.Keys(before)) {
		if !now[line] {
			t.Errorf("gone or changed: %s", line)
		}
	}
	t.Logf("the release has %d, and today's muster %d", len(before), len(now))
}

func TestNoCommandOrFlagHasGone(t *testing.T) {
	nothingHasGone(t, commandsAndFlags, "muster cleanup", "muster run --node-labels", "muster nodes -o is --output")
}

func commandsAndFlags(t *testing.T, v version) surface {
	command := regexp.MustCompile(`(?m)^([a-z-]+)\t`)
	flag := regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)`)
	s := surface{}
	visit := func(path ...string) {
		name := strings.Join(append([]string{"muster"}, path...), " ")
		s.add(name)
		for _, match := range flag.FindAllStringSubmatch(rig.Run(t, v.binary, append(path, "--help")...), -1) {
			s.add(name, match[2])
			if match[1] != "" {
				s.add(name, match[1], "is", match[2])
			}
		}
	}
	visit()
	for _, match := range command.FindAllStringSubmatch(rig.Run(t, v.binary, "__complete", ""), -1) {
		visit(match[1])
	}
	// The changelog has the upgrade step for each of these.
	maps.DeleteFunc(s, func(line string, _ bool) bool {
		return line == "muster fit --namespace" || line == "muster fit -n is --namespace"
	})
	return s
}

func TestNoMetricRouteOrJSONFieldHasGone(t *testing.T) {
	r := rig.Private(t)
	read := func(t *testing.T, v version) (s surface) {
		v.do(func() { s = outputs(r.For(t)) })
		return s
	}
	nothingHasGone(t, read, "metric muster_check_state label state", "metric muster_changes_total counter",
		"status .checks[].slot string", "plan exits 2", "fit .nodes[].blockers[].check string", "cleanup [].slots[] string")
}

// outputs runs an agent and every command that prints JSON on one fixture.
func outputs(r *rig.Rig) surface {
	m := r.Machine("fixture", everyKind)
	m.Create(rig.Set("label theirs=1", "taint closed:NoSchedule", "annotation muster.internal/pause=malformed"))
	a := m.Start(flags...)
	settle(m, a)

	s := surface{}
	for _, route := range []string{"/healthz", "/readyz", "/status", "/metrics"} {
		a.AwaitHTTP(route, http.StatusOK)
	}
	_, metrics := a.Get("/metrics")
	s.addMetrics(metrics)
	_, status := a.Get("/status")
	s.addJSON(r.T, "/status", status)

	pod := r.File("pod.yaml", "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: {containers: [{name: c, image: i}]}\n")
	run := func(args ...string) {
		out := r.Muster(append(args, "-o", "json")...)
		s.addJSON(r.T, args[0], out.Stdout)
		if args[0] != "doctor" { // it may find more that is wrong
			s.add(args[0], "exits", fmt.Sprint(out.Code))
		}
	}
	run("version")
	run("status", "--address", a.Address)
	run("facts", "--host-root", m.Path("root"))
	run(m.Args("plan", "--node-labels", "new=1,example.com/cpus=8")...)
	run("nodes", m.Name)
	run("fit", "-f", pod)
	run("doctor")
	run("label", m.Name, "by-hand=1")
	run("taint", m.Name, "by-hand=1:NoSchedule")
	a.Stop()
	run("cleanup", m.Name)
	return s
}

func (s surface) addMetrics(page string) {
	for _, match := range regexp.MustCompile(`(?m)^# TYPE (\w+) (\w+)`).FindAllStringSubmatch(page, -1) {
		s.add("metric", match[1], match[2])
	}
	label := regexp.MustCompile(`(\w+)="`)
	for _, series := range regexp.MustCompile(`(?m)^(\w+)\{(.*)\}`).FindAllStringSubmatch(page, -1) {
		for _, match := range label.FindAllStringSubmatch(series[2], -1) {
			s.add("metric", series[1], "label", match[1])
		}
	}
}

// addJSON adds the path and the type of each value in a document.
func (s surface) addJSON(t testing.TB, name, text string) {
	var document any
	if err := json.Unmarshal([]byte(text), &document); err != nil {
		t.Fatalf("%s: %v in %q", name, err, text)
	}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, field := range value {
				walk(path+"."+key, field)
			}
		case []any:
			s.add(name, path, "list")
			for _, item := range value {
				walk(path+"[]", item)
			}
		default:
			s.add(name, path, fmt.Sprintf("%T", value))
		}
	}
	walk("", document)
}
