package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/admin/fleet"
	"github.com/muster/muster/internal/cluster/report"
	"github.com/muster/muster/internal/model/check"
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

// absent finds the installs in which no agent runs. Unless every Node was examined,
// they may well run elsewhere.
func absent(found installs, all []agent, wholeFleet bool, now time.Time) (findings []Finding) {
	if !wholeFleet {
		if len(all) > 0 {
			return nil
		}
		return []Finding{{"agents", Warning, "none has reported on the Nodes examined", "start one, or check its log"}}
	}
	for _, namespace := range found.namespaces {
		switch {
		case slices.ContainsFunc(all, func(a agent) bool { return a.namespace == namespace && !a.Stale(now) }):
		case slices.ContainsFunc(found.daemonSets, func(set daemonSet) bool { return set.Namespace == namespace }):
			findings = append(findings, Finding{"agents", Warning, "none is reporting in " + namespace, "if its pods are ready, check their logs"})
		default:
			findings = append(findings, Finding{"agents", Problem, "no agent runs for the install in " + namespace + ": it has no DaemonSet, and no host reports",
				"install the chart or `kubectl apply -k manifests`, or start muster on a host from `muster enroll`"})
		}
	}
	return findings
}

// unknownChecks finds those that cannot look, and so would miss a fault. One that
// is unknown wherever it applies was never given what it needs.
func unknownChecks(all []agent, now time.Time) (findings []Finding) {
	type key struct{ namespace, check string }
	var order []key
	blind, works, why := map[key][]string{}, map[key]bool{}, map[key]string{}
	for _, a := range all {
		for _, status := range a.Checks {
			k := key{a.namespace, status.Name}
			switch {
			case a.Stale(now):
			case status.State == check.Passing || status.State == check.Failing:
				works[k] = true
			case status.State == check.Unknown:
				if blind[k] == nil {
					order, why[k] = append(order, k), status.Message
				}
				blind[k] = append(blind[k], a.Node)
			}
		}
	}
	for _, k := range order {
		f := Finding{"checks", Warning, someOf(blind[k]) + ": " + k.check + " is unknown, so it would miss a fault: " + why[k],
			"give the agent the program or the host access that it needs, or limit the check with when"}
		if !works[k] {
			f.Status = Problem
		}
		findings = append(findings, f)
	}
	return findings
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
