package configfile

import "github.com/muster/muster/internal/model/config"

// These types are the file format. The JSON Schema for editors is generated
// from them, with each doc tag as a description. A field left empty counts as
// not given, unless it narrows a rule, which would then match the whole fleet.

// A scalar is a YAML value as it was spelt, so that 1.10 stays 1.10. Its line
// is zero if it was not given.
type scalar struct {
	value string
	line  config.Line
}

func (s scalar) given() bool { return s.line.Number > 0 }

func valuesOf(list []scalar) (values []string) {
	for _, s := range list {
		values = append(values, s.value)
	}
	return values
}

type document struct {
	APIVersion scalar   `yaml:"apiVersion" enum:"muster.internal/v1" required:"true" doc:"Required, so that an empty file is an error and not an order to remove everything."`
	Include    []scalar `yaml:"include" doc:"Files, or globs, to read before this one. Lists append, later values win, and a check with an earlier one's name changes only the fields that it gives."`
	keysDoc    `yaml:",inline"`
	nfdDoc     `yaml:",inline"`

	Rollout rolloutDoc           `yaml:"rollout" doc:"Paces every edit that does more than add labels, annotations, resources or passing conditions."`
	Budgets map[string]budgetDoc `yaml:"budgets" doc:"Caps on how many Nodes carry the taints of the checks and rules that name them."`

	AttachDetach scalar            `yaml:"controllerManagedAttachDetach" type:"boolean" doc:"true keeps the controller-managed attach-detach annotation on the Node, and false keeps it off."`
	TakeOver     []scalar          `yaml:"takeOver" doc:"Keys, or globs, that muster may claim from other writers."`
	Attributes   map[string]scalar `yaml:"attributes" doc:"Each becomes the fact attribute-<name> and a label under the attribute prefix."`
	Inventory    inventoryDoc      `yaml:"inventory" doc:"A CSV or TSV file with a row for each host. Each cell becomes the fact inventory-<column>."`
	FeatureFiles scalar            `yaml:"featureFiles" doc:"A directory of node-feature-discovery feature files."`
	Publish      []scalar          `yaml:"publish" doc:"Facts, or globs, to publish as feature.node.kubernetes.io/<fact>."`
	Rules        []ruleDoc         `yaml:"rules" doc:"Keys for some machines only. Rules apply in order, and the later wins."`
	Checks       []checkDoc        `yaml:"checks" doc:"Health checks."`
	NPDPlugins   []scalar          `yaml:"npdPlugins" doc:"node-problem-detector monitor files or globs, to run as checks."`
}

type keysDoc struct {
	Labels      map[string]scalar `yaml:"labels" doc:"Labels. A key or a value may contain ${fact} or ${fact:-default}."`
	Annotations map[string]scalar `yaml:"annotations" doc:"Annotations. A value may contain ${fact}."`
	Taints      []taintDoc        `yaml:"taints" doc:"Taints, as key=value:Effect or as a mapping. A value may contain ${fact}."`
	Resources   map[string]scalar `yaml:"resources" doc:"Extended resources, in whole numbers. A value may contain ${fact}."`
}

type inventoryDoc struct {
	Self       scalar   `yaml:",short"`
	File       scalar   `yaml:"file" required:"true" doc:"The file. A relative path starts at the config file."`
	HostColumn scalar   `yaml:"hostColumn" doc:"The column of host names. The default is host."`
	Required   []scalar `yaml:"required" doc:"Columns in which an empty cell is a mistake: its keys are held, and validate fails."`
	MissingRow scalar   `yaml:"missingRow" enum:"hold,ignore" doc:"For a host that is not in the file: hold its keys, which is the default, or take it to have no inventory facts."`
}

type capDoc struct {
	MaxNodes scalar `yaml:"maxNodes" doc:"The most Nodes at once: a count, or a percentage. The default is 5% for the rollout and 10% for a check, and 100% is no limit."`
	Per      scalar `yaml:"per" doc:"A label key, each value of which has that many."`
}

type budgetDoc struct {
	Self   scalar `yaml:",line"`
	capDoc `yaml:",inline"`
}

type rolloutDoc struct {
	Self   scalar `yaml:",line"`
	capDoc `yaml:",inline"`
	Soak   scalar `yaml:"soak" doc:"How long a Node is watched after its turn. The default is 1m."`
	Manual scalar `yaml:"manual" type:"boolean" doc:"Give no turn until muster rollout approve."`
}

type scopeDoc struct {
	When  whenDoc  `yaml:"when" narrows:"true" doc:"A condition on facts: a label selector, or any, all or not."`
	Hosts []scalar `yaml:"hosts" narrows:"true" doc:"Globs, one of which must match the Node's full or short name."`
}

type whenDoc struct {
	Self scalar    `yaml:",short"`
	Any  []whenDoc `yaml:"any" narrows:"true" doc:"True if one of these is."`
	All  []whenDoc `yaml:"all" narrows:"true" doc:"True if each of these is."`
	Not  []whenDoc `yaml:"not" narrows:"true" doc:"True if this is false."`
}

type ruleDoc struct {
	Self     scalar `yaml:",line"`
	scopeDoc `yaml:",inline"`
	keysDoc  `yaml:",inline"`
	Budget   scalar `yaml:"budget" doc:"The one of budgets that caps this rule's taints."`
}

type taintDoc struct {
	Self   scalar `yaml:",short"`
	Key    scalar `yaml:"key" required:"true" doc:"The taint's key."`
	Value  scalar `yaml:"value" doc:"The taint's value."`
	Effect scalar `yaml:"effect" enum:"NoSchedule,PreferNoSchedule,NoExecute" required:"true" doc:"The taint's effect."`
}

type repeatDoc struct {
	Self   scalar `yaml:",short" type:"boolean"`
	Count  scalar `yaml:"count" type:"integer" doc:"How many faults. The default is 3."`
	Within scalar `yaml:"within" doc:"The time in which they began. The default is 168h."`
}

type checkDoc struct {
	Self scalar `yaml:",line"`
	Name scalar `yaml:"name" required:"true" doc:"Lower-case letters, digits and '-', 57 at most."`

	scopeDoc `yaml:",inline"`
	probeDoc `yaml:",inline"`
	Expect   whenDoc `yaml:"expect" doc:"Passes while this condition on facts is true."`

	Interval         scalar `yaml:"interval" doc:"How often to run. The default is 10s."`
	Timeout          scalar `yaml:"timeout" doc:"How long a run may take before it fails. The default is 3s."`
	FailureThreshold scalar `yaml:"failureThreshold" type:"integer" doc:"Failures in a row that make the check fail. The default is 3, or 1 for nodeCondition."`
	SuccessThreshold scalar `yaml:"successThreshold" type:"integer" doc:"Successes in a row that make the check pass. The default is 2, or 1 for nodeCondition."`

	Condition scalar   `yaml:"condition" doc:"A Node condition that is True while the check passes."`
	Reason    scalar   `yaml:"reason" doc:"The condition's reason while the check fails. The default is <Name>Failed."`
	Taint     taintDoc `yaml:"taint" doc:"A taint that is on while the check fails or, with gate, until it first passes."`
	Required  scalar   `yaml:"required" type:"boolean" doc:"A standalone Node is not Ready while the check fails."`
	Gate      scalar   `yaml:"gate" enum:"boot,once" doc:"Keep the taint on until the check passes: after each boot, or once in the Node's life."`
	Budget    scalar   `yaml:"budget" doc:"The one of budgets that caps this check's taint, in place of maxNodes."`
	capDoc    `yaml:",inline"`

	Until      scalar    `yaml:"until" doc:"Keep failing after the cause has gone: until reboot, until cleared, or for a duration."`
	Repeat     repeatDoc `yaml:"repeat" doc:"Keep the taint after a fault that keeps coming back, until muster return. It is on with until: reboot; false turns it off."`
	Run        scalar    `yaml:"run" enum:"always,onReturn" doc:"With onReturn it runs only for muster return, which it must pass. Its timeout is then 1h by default."`
	NotifyOnly scalar    `yaml:"notifyOnly" type:"boolean" doc:"With a log probe: post an Event for each match, and never fail."`
}

const apiVersion = "muster.internal/v1"
