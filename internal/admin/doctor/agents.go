package doctor

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/cluster/report"
)

// An agent is one that has reported on a selected Node.
type agent struct {
	*report.Stored
	node      *corev1.Node
	namespace string
}

func (e Exam) reports(ctx context.Context, namespaces []string, nodes []*corev1.Node) (all []agent, err error) {
	for _, namespace := range namespaces {
		byNode, err := fleet.ReadReports(ctx, e.Client, namespace, nodes)
		if err != nil {
			return all, err
		}
		for _, node := range nodes {
			for _, stored := range byNode.Of(node) {
				all = append(all, agent{stored, node, namespace})
			}
		}
	}
	return all, nil
}

// agents finds those that have stopped, or say that they are in trouble.
func agents(all []agent, now time.Time) []Finding {
	var t tally
	for _, a := range all {
		who := "the agent"
		if a.Instance != "" {
			who += " of instance " + a.Instance
		}
		switch {
		case a.Stale(now):
			t.add(a.Node, Finding{"agents", Warning, fmt.Sprintf("%s has not reported for over %.0f minutes, so its keys may be out of date", who, report.StaleAfter.Minutes()),
				"start it, or check its log; if it is gone for good, run `muster cleanup` with its --instance"})
		case a.ConfigError != "":
			t.add(a.Node, Finding{"agents", Warning, who + " keeps an earlier config: " + a.ConfigError, "correct it, and check with `muster validate`"})
		case a.Error != "":
			t.add(a.Node, Finding{"agents", Warning, who + " failed its last pass: " + a.Error, "check its log"})
		}
	}
	if findings := t.findings(); findings != nil || len(all) == 0 {
		return findings
	}
	return []Finding{{"agents", OK, fmt.Sprintf("%d of %[1]d reports are fresh", len(all)), ""}}
}
