//go:build monitoring

// Package monitoring_test checks the shipped alerts and dashboard with a real
// Prometheus.
package monitoring_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/muster/muster/test/cluster"
	"github.com/muster/muster/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func read[T any](t *testing.T, name string) (value T) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(cluster.Root(), "manifests", "monitoring", name))
	rig.Must(t, err)
	rig.Must(t, yaml.Unmarshal(text, &value))
	return value
}

type ruleFile struct {
	Groups []struct {
		Rules []struct{ Alert, Expr string }
	}
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	cases, err := os.ReadFile("alerts_test.yaml")
	rig.Must(t, err)
	for _, rule := range read[struct{ Spec ruleFile }](t, "alerts.yaml").Spec.Groups[0].Rules {
		if rule.Alert != "" && !strings.Contains(string(cases), "alertname: "+rule.Alert+"\n") {
			t.Errorf("%s has no test", rule.Alert)
		}
	}
	dir := t.TempDir()
	rig.Must(t, os.WriteFile(filepath.Join(dir, "rules.yaml"), read[struct{ Spec json.RawMessage }](t, "alerts.yaml").Spec, 0o600))
	rig.Must(t, os.WriteFile(filepath.Join(dir, "cases.yaml"), cases, 0o600))
	rig.Run(t, "promtool", "test", "rules", filepath.Join(dir, "cases.yaml"))
}

func TestComponentBuildsOnTheBase(t *testing.T) {
	r := rig.Shared(t)
	built := r.Kubectl("kustomize", r.Overlay("components: [manifests/monitoring]"))
	for _, want := range []string{"kind: DaemonSet", "kind: PodMonitor", "kind: PrometheusRule", "name: muster-dashboard"} {
		if !strings.Contains(built, want) {
			t.Errorf("the result has no %q", want)
		}
	}
}

// scrape starts a Prometheus that scrapes a, and returns a way to ask it how
// many series a query gives.
func scrape(t *testing.T, a *rig.Agent) func(query string) (int, error) {
	t.Helper()
	address, err := cluster.FreeAddress()
	rig.Must(t, err)
	config := a.File("prometheus.yaml", fmt.Sprintf(
		"scrape_configs: [{job_name: muster, scrape_interval: 500ms, static_configs: [{targets: ['%s'], labels: {node: scraped}}]}]", a.Address))
	server, err := cluster.Spawn(cluster.Command(t.Context(), "prometheus",
		"--config.file="+config, "--web.listen-address="+address, "--storage.tsdb.path="+t.TempDir()), a.File("log", ""))
	rig.Must(t, err)
	t.Cleanup(func() { server.Stop(os.Kill) })
	return func(query string) (int, error) {
		response, err := http.Get("http://" + address + "/api/v1/query?query=" + url.QueryEscape(query))
		if err != nil {
			return 0, fmt.Errorf("%w\n%s", err, server.Tail())
		}
		defer response.Body.Close()
		var answer struct {
			Error string
			Data  struct{ Result []json.RawMessage }
		}
		if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || answer.Error != "" {
			return 0, fmt.Errorf("%s: %s %w", query, answer.Error, err)
		}
		return len(answer.Data.Result), nil
	}
}

func TestPrometheusFindsAllThatAlertsAndPanelsName(t *testing.T) {
	a := rig.Shared(t).Machine("scraped", `
checks:
  - {name: disk, file: ., interval: 100ms, taint: "disk:NoSchedule", maxNodes: 1}
  - {name: storage, file: ., interval: 100ms, taint: "storage:NoSchedule", gate: boot}`).Start()
	a.AwaitMetric(0, "muster_keys_skipped")
	a.Muster("silence", "scraped", "--check", "disk", "--for", "1h").Expect(0)
	ask := scrape(t, a)
	answers := func(query string) {
		t.Helper()
		a.Eventually(func() error {
			if series, err := ask(query); err != nil || series == 0 {
				return fmt.Errorf("%s gives no series: %w", query, err)
			}
			return nil
		})
	}
	selector := regexp.MustCompile(`\b(muster_\w+|up)\b(\{[^}]*\})?`)
	for _, rule := range read[struct{ Spec ruleFile }](t, "alerts.yaml").Spec.Groups[0].Rules {
		selectors := selector.FindAllString(rule.Expr, -1)
		if len(selectors) == 0 {
			t.Errorf("%s names no metric", rule.Alert)
		}
		for _, s := range selectors {
			answers(s)
		}
		if firing, err := ask(rule.Expr); err != nil || firing > 0 {
			t.Errorf("%s holds for a healthy agent: %v", rule.Alert, err)
		}
	}
	panels := read[struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}](t, "dashboard.json").Panels
	if len(panels) == 0 {
		t.Fatal("the dashboard has no panels")
	}
	for _, panel := range panels {
		answers(strings.ReplaceAll(panel.Targets[0].Expr, "$node", "scraped"))
	}
}
