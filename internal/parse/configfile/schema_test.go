package configfile

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/test/golden"
)

const schemaFile = "../../../examples/muster.schema.json"

type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Ref         string             `json:"$ref,omitempty"`
	Definitions map[string]*schema `json:"definitions,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        types              `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Closed      *bool              `json:"additionalProperties,omitempty"`
	Patterns    map[string]*schema `json:"patternProperties,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
}

// types is written as one string, which keeps the file short, unless it has several.
type types []string

func (t types) MarshalJSON() ([]byte, error) {
	if len(t) == 1 {
		return json.Marshal(t[0])
	}
	return json.Marshal([]string(t))
}

// schemaOf mirrors loader.decode.
func schemaOf(t reflect.Type, tag reflect.StructTag) *schema {
	switch {
	case tag.Get("enum") != "":
		return &schema{Enum: strings.Split(tag.Get("enum"), ",")}
	case tag.Get("type") != "":
		return &schema{Type: types{tag.Get("type")}}
	case t == reflect.TypeFor[scalar]():
		return &schema{Type: types{"string", "number", "boolean"}}
	case t == reflect.TypeFor[whenDoc](): // which contains itself
		return &schema{AnyOf: []*schema{{Ref: "#/definitions/condition"}}}
	case t.Kind() == reflect.Slice:
		item := schemaOf(t.Elem(), "")
		if t.Elem().Kind() == reflect.Struct && len(item.Properties) > 0 && len(item.Type) == 1 {
			// Offering a lone rule or check too would blur an editor's errors.
			return &schema{Type: types{"array"}, Items: item}
		}
		return &schema{AnyOf: []*schema{{Type: types{"array"}, Items: item}, item}}
	case t.Kind() == reflect.Map:
		value := schemaOf(t.Elem(), "")
		value.Type = append(value.Type, "null")
		return &schema{Type: types{"object"}, Patterns: map[string]*schema{".*": value}}
	}
	return objectSchema(t)
}

func objectSchema(t reflect.Type) *schema {
	s := &schema{Type: types{"object"}, Properties: map[string]*schema{}, Closed: new(false)}
	if self, _ := t.FieldByName("Self"); self.Tag.Get("yaml") == ",short" {
		s.Type = append(s.Type, cmp.Or(self.Tag.Get("type"), "string"))
	}
	for name, field := range fieldsOf(t) {
		s.Properties[name] = schemaOf(field.Type, field.Tag)
		s.Properties[name].Description = field.Tag.Get("doc")
		if field.Tag.Get("required") != "" {
			s.Required = append(s.Required, name)
		}
	}
	slices.Sort(s.Required)
	return s
}

func TestSchemaIsCurrent(t *testing.T) {
	root := schemaOf(reflect.TypeFor[document](), "")
	root.Dialect, root.Title = "http://json-schema.org/draft-07/schema#", "muster config"
	root.Definitions = map[string]*schema{"condition": objectSchema(reflect.TypeFor[whenDoc]())}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(root); err != nil {
		t.Fatal(err)
	}
	golden.Check(t, schemaFile, text.String())
}

func TestSchemaRefusesMistakes(t *testing.T) {
	compiled := compileSchema(t)
	for name, text := range map[string]string{
		"no apiVersion":  "labels: {a: b}",
		"misspelt field": header + "lables: {a: b}",
		"nested field":   header + "checks: [{name: a, file: /a, intervall: 1s}]",
		"unknown effect": header + "taints: [{key: a, effect: Never}]",
		"unknown gate":   header + "checks: [{name: a, file: /a, gate: always}]",
		"nameless check": header + "checks: [{file: /a}]",
		"list as label":  header + "labels: {a: [b]}",
	} {
		if compiled.Validate(asJSON(t, text)) == nil {
			t.Errorf("%s: the schema accepts it", name)
		}
	}
}
