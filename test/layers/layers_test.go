// Package layers holds the packages to the layers that docs/architecture.md draws.
package layers

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/muster/muster"

// mayReach has, for each layer, the others that its packages may import, directly or not.
var mayReach = map[string][]string{
	"pkg":     {"sleep"},
	"sleep":   {},
	"model":   {"pkg"},
	"parse":   {"pkg", "model"},
	"decide":  {"pkg", "model", "parse"},
	"host":    {"pkg", "sleep", "model", "parse", "decide"},
	"cluster": {"pkg", "sleep", "model", "parse", "decide"},
	"agent":   {"pkg", "sleep", "model", "parse", "decide", "host", "cluster"},
	"admin":   {"pkg", "sleep", "model", "parse", "decide", "host", "cluster"},
	"cli":     {"pkg", "sleep", "model", "parse", "decide", "host", "cluster", "agent", "admin"},
}

var (
	pureLayers = []string{"model", "parse", "decide"}
	// impure are the ways to a file, a process, a watch, a socket or a log. The linter keeps out the clock.
	impure = []string{
		"os", "syscall", "log", "net/http", "crypto/tls", "golang.org/x/sys", "k8s.io/client-go", "k8s.io/klog",
		"github.com/fsnotify", "github.com/prometheus", "github.com/go-logr", "github.com/klauspost/cpuid",
	}
)

// imports returns what each of the product's packages imports, on any platform.
func imports(t *testing.T) map[string][]string {
	t.Helper()
	all := map[string][]string{}
	root := os.DirFS("../..")
	err := fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || layerOf(name) == "" || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), "../../"+name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		dir := path.Dir(name)
		all[dir] = slices.Grow(all[dir], len(file.Imports))
		for _, spec := range file.Imports {
			all[dir] = append(all[dir], strings.TrimPrefix(strings.Trim(spec.Path.Value, `"`), module+"/"))
		}
		return nil
	})
	if err != nil || len(all) == 0 {
		t.Fatal("found no packages:", err)
	}
	return all
}

// layerOf returns "" for what is not the product's.
func layerOf(name string) string {
	switch parts := strings.Split(name, "/"); {
	case parts[0] == "pkg":
		return "pkg"
	case parts[0] == "internal" && len(parts) > 1:
		return parts[1]
	}
	return ""
}

// routes returns all that a package reaches through the product's packages, and one way to each.
func routes(all map[string][]string, start string) map[string]string {
	found := map[string]string{start: start}
	for queue := []string{start}; len(queue) > 0; queue = queue[1:] {
		for _, next := range all[queue[0]] {
			if found[next] == "" {
				found[next], queue = found[queue[0]]+" → "+next, append(queue, next)
			}
		}
	}
	return found
}

func TestEachPackageReachesOnlyTheLayersBelowIt(t *testing.T) {
	all := imports(t)
	for name := range all {
		layer := layerOf(name)
		below, known := mayReach[layer]
		if !known {
			t.Errorf("%s is in no layer", name)
		}
		for reached, route := range routes(all, name) {
			if other := layerOf(reached); other != "" && other != layer && !slices.Contains(below, other) {
				t.Errorf("%s may not know %s: %s", layer, other, route)
			}
			isImpure := slices.ContainsFunc(impure, func(prefix string) bool { return strings.HasPrefix(reached+"/", prefix+"/") })
			if isImpure && slices.Contains(pureLayers, layer) {
				t.Errorf("%s must stay pure: %s", layer, route)
			}
		}
	}
}
