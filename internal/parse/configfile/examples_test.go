package configfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/parse/inventory"
)

func compileSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	compiled, err := jsonschema.NewCompiler().Compile(schemaFile)
	must(t, err)
	return compiled
}

// asJSON returns a YAML document as an editor hands it to a schema.
func asJSON(t *testing.T, text string) any {
	t.Helper()
	var value any
	must(t, yaml.Unmarshal([]byte(text), &value))
	data, err := json.Marshal(value)
	must(t, err)
	value, err = jsonschema.UnmarshalJSON(bytes.NewReader(data))
	must(t, err)
	return value
}

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	must(t, err)
	return paths
}

func TestEveryExampleIsValid(t *testing.T) {
	// These are no configs. test/e2e runs the first, and test/chart builds the second.
	others := []string{"../../../examples/cloud-init.yaml", "../../../examples/overlay/kustomization.yaml"}
	compiled, covered := compileSchema(t), append([]string{schemaFile}, others...)
	paths := slices.Concat(glob(t, "../../../examples/*.*"), glob(t, "../../../examples/*/*"))
	for _, path := range paths {
		if filepath.Ext(path) != ".yaml" || slices.Contains(others, path) {
			continue
		}
		c, err := Load(recorder{&covered}, config.Flags{Config: path, AttributePrefix: config.DefaultAttributePrefix})
		must(t, err)
		text, err := os.ReadFile(path)
		must(t, err)
		if err := compiled.Validate(asJSON(t, string(text))); err != nil {
			t.Errorf("%s: %v", path, err)
		}
		if c.Inventory.Path != "" {
			must(t, inventory.Read(hostfs.OS, c.Inventory, "node-01").Err)
			covered = append(covered, c.Inventory.Path)
		}
	}
	for _, path := range paths {
		if !slices.Contains(covered, path) && filepath.Ext(path) != ".md" {
			t.Errorf("%s is not an example, and no example reads it", path)
		}
	}
}

var yamlBlock = regexp.MustCompile("(?ms)^ *```yaml\n(.*?)^ *```")

func TestEveryConfigInTheManualIsValid(t *testing.T) {
	compiled, found := compileSchema(t), 0
	for _, page := range append(glob(t, "../../../docs/*.md"), glob(t, "../../../README.md")...) {
		text, err := os.ReadFile(page)
		must(t, err)
		for _, match := range yamlBlock.FindAllStringSubmatch(string(text), -1) {
			block := match[1]
			var top struct {
				APIVersion string `yaml:"apiVersion"`
			}
			if !strings.Contains(block, header[:len(header)-1]) || yaml.Unmarshal([]byte(block), &top) == nil && top.APIVersion != apiVersion {
				continue // a fragment, or a manifest with a config inside it
			}
			found++
			_, err := load(t, block, config.Flags{})
			for _, err := range each(err) {
				if !errors.Is(err, fs.ErrNotExist) { // a page may name the reader's own plugin files
					t.Errorf("%s: %v, in:\n%s", page, err, block)
				}
			}
			if err := compiled.Validate(asJSON(t, block)); err != nil {
				t.Errorf("%s: %v, in:\n%s", page, err, block)
			}
		}
	}
	if found == 0 {
		t.Error("found no config in the manual")
	}
}

// A recorder notes the paths that are opened.
type recorder struct{ paths *[]string }

func (r recorder) Open(path string) (fs.File, error) {
	*r.paths = append(*r.paths, path)
	return hostfs.OS.Open(path)
}
