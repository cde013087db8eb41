package config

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
