// Package config has what an operator asks for, as plain values. Package
// configfile makes them from flags and files.
package config

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/expr"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/nfd"
	"github.com/muster/muster/pkg/plan"
)

// The sources that the ownership record gives for configured keys.
const (
	FromFile  = "config"
	FromFlags = "flags"
)

// A Config is valid, and is not modified after loading.
type Config struct {
	// Rules has the top-level keys, then the file's rules, then the flags.
	// The later wins.
	Rules   []Rule
	Checks  []Check
	NFD     NFD
	Rollout Rollout

	Publish, TakeOver []string
	Instance          string

	// Attributes are the file's. Those in Flags win.
	Attributes      map[string]facts.Fact
	AttributePrefix string

	// Inventory has no Path if there is none.
	Inventory    facts.InventoryFile
	FeatureFiles string

	// Capacity has the core resources that replace a standalone Node's own.
	Capacity corev1.ResourceList
	// CreateTaints are set when the Node is created, and never owned.
	CreateTaints []corev1.Taint

	// Flags are those that it was loaded with, less what only this machine can
	// read: there is no Config, and Resources has its file's text.
	Flags Flags
	// Uses has each place where the file reads a fact.
	Uses []Use
	// Warnings are about input that cannot work as it seems meant to. They are
	// not errors, because a config that a release accepted is never refused.
	Warnings []string
	// Version covers the config file and the files that it includes.
	Version facts.Version
}

// A Scope picks the machines that a rule or a check applies to.
type Scope struct {
	// When is nil if it applies whatever the facts are.
	When expr.Condition
	// Hosts are lower-case globs. With none, every host matches.
	Hosts []string
}

// Facts returns the facts that decide the scope.
func (s Scope) Facts() []string {
	if s.When == nil {
		return nil
	}
	return s.When.Facts()
}

// A Rule wants keys on the machines in its scope.
type Rule struct {
	Scope
	Entries []Entry
}

// An Entry is one key of a rule.
type Entry struct {
	Key plan.Key
	// KeyTemplate is set for a label with facts in its key. Key has its text.
	KeyTemplate expr.Template
	Value       expr.Template
	// Absent wants the key gone.
	Absent bool
	// Budget, if set, caps how many Nodes carry this taint.
	Budget *Budget
	// Source goes in the ownership record. Where is the line or the flag.
	Source, Where string
	// Line is zero for a flag.
	Line Line
}

// Facts returns the facts that are filled into the entry.
func (e Entry) Facts() []string { return append(e.KeyTemplate.Facts(), e.Value.Facts()...) }

// A Check is a probe and what it drives.
type Check struct {
	// Spec has no Probe if Expect is set.
	check.Spec
	Scope
	// Expect is a condition on facts that stands in for a probe.
	Expect expr.Condition
	// Arguments, if set, are filled in and follow the program of an exec probe.
	Arguments []expr.Template
	// ProbeID is the same wherever the same probe is configured.
	ProbeID string
	// ScopeID does the same for Scope. It is empty if that is every machine.
	ScopeID string
	// OnReturn is set if it runs once for each `muster return`, and at no other time.
	OnReturn bool
	// Digest changes with anything that is written for the check.
	Digest string
	// ReadsLog is set for a log probe, and Windowed if it has within.
	ReadsLog, Windowed bool
	// Condition is True while the check passes, unless Inverted.
	Condition string
	Inverted  bool
	// Reason is the condition's while failing. PassMessage, if set, replaces
	// the probe's output while passing.
	Reason, PassReason, PassMessage string
	// Event asks for a Warning Event at each of the probe's matches, and for
	// nothing else: such a check never fails.
	Event bool
	// Monitor is the "source" of the node-problem-detector file that the check
	// came from, or the file's name if it has none. It is empty for any other check.
	Monitor string
	// Until keeps the check failing after its cause has gone.
	Until  Until
	Repeat Repeat

	Taint    *corev1.Taint
	Required bool
	// A check with a Taint has one of Gate and Budget.
	Gate   Gate
	Budget *Budget
}

// Until says what ends a latched failure. The zero value latches nothing.
type Until struct {
	// Cleared is set if only `muster clear` ends it. That ends the others too.
	Cleared, Reboot bool
	// After is how long the failure outlasts its cause.
	After time.Duration
}

// String returns it as the config spells it.
func (u Until) String() string {
	switch {
	case u.Reboot:
		return "reboot"
	case u.Cleared:
		return "cleared"
	}
	return u.After.String()
}

// Repeat holds a check's taint once Count of its faults have begun Within a time.
// The zero value never does.
type Repeat struct {
	Count  int
	Within time.Duration
}

// MaxRepeats is the highest Count, since each is stored.
const MaxRepeats = 20

// Gate says how long a check's first pass holds for. It is empty for no gate.
type Gate string

// The kinds of gate.
const (
	GateBoot Gate = "boot"
	GateOnce Gate = "once"
)

// Hash identifies the content of the config file and the files it includes.
func (c *Config) Hash() string { return hex.EncodeToString(c.Version.Digest[:6]) }

// Demand returns the facts that the config reads.
func (c *Config) Demand() facts.Demand {
	demand := c.NFD.Demand()
	demand.Facts = append(demand.Facts, "host-boot_id") // gates and latches go by it
	demand.Facts = append(demand.Facts, c.Publish...)
	for _, use := range c.Uses {
		demand.Facts = append(demand.Facts, use.Fact)
	}
	return demand
}

// Facts returns the facts that decide whether the check applies, and what it expects.
func (c Check) Facts() []string {
	names := c.Scope.Facts()
	if c.Expect != nil {
		names = append(names, c.Expect.Facts()...)
	}
	for _, argument := range c.Arguments {
		names = append(names, argument.Facts()...)
	}
	return names
}

// Judged identifies the settings, other than its probe, that decide the check's verdict.
func (c Check) Judged() string {
	settings := fmt.Sprint(c.Interval, c.Timeout, c.FailureThreshold, c.SuccessThreshold, c.Event, c.Until.String())
	return fmt.Sprintf("%.3x", sha256.Sum256([]byte(settings)))
}

// FromNFD starts the source that the ownership record gives for the keys of a
// NodeFeatureRule: "nfd/<object>/<rule>".
const FromNFD = "nfd/"

// NFD has the NodeFeatureRules.
type NFD struct {
	// Rules are in the order in which they run. No two have the same Source.
	Rules []nfd.Rule
	// Taints is set if they may taint, and Budget if that is capped.
	Taints bool
	Budget *Budget
}

// Demand returns what the rules read.
func (n NFD) Demand() (demand facts.Demand) {
	for _, rule := range n.Rules {
		demand.Facts = append(demand.Facts, rule.Demand.Facts...)
		demand.Features = append(demand.Features, rule.Demand.Features...)
	}
	slices.Sort(demand.Features)
	demand.Features = slices.Compact(demand.Features)
	return demand
}

// DefaultAttributePrefix turns an attribute's name into a label key.
const DefaultAttributePrefix = "attribute.muster.internal/"

// Flags are the command line's settings, as typed. Their values are literal:
// ${fact} means nothing here.
type Flags struct {
	Config string `json:"-"`
	// Each of these has a comma-separated list for each use of its flag.
	Labels       []string `json:"labels,omitempty"`
	Taints       []string `json:"taints,omitempty"`
	CreateTaints []string `json:"createTaints,omitempty"`
	TakeOver     []string `json:"takeOver,omitempty"`
	// Annotations has one "key=value" for each use.
	Annotations     []string `json:"annotations,omitempty"`
	Attributes      string   `json:"attributes,omitempty"`
	AttributePrefix string   `json:"attributePrefix,omitempty"`
	Resources       string   `json:"resources,omitempty"`
	// AttachDetach is nil if the flag was not given.
	AttachDetach *bool  `json:"attachDetach,omitempty"`
	Instance     string `json:"instance,omitempty"`
}
