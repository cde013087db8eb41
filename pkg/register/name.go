package register

import (
	"fmt"
	"os"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
)

// NodeName returns override, else $NODE_NAME, else the hostname, trimmed and
// lower-cased as the kubelet does.
func NodeName(override string) (string, error) {
	name := override
	if name == "" {
		name = os.Getenv("NODE_NAME")
	}
	if name == "" {
		var err error
		if name, err = os.Hostname(); err != nil {
			return "", fmt.Errorf("read the hostname: %w", err)
		}
	}
	name = strings.ToLower(strings.TrimSpace(name))
	if len(content.IsDNS1123Subdomain(name)) > 0 {
		return "", fmt.Errorf("%q is not a Node name: use at most 253 letters, digits, '-' and '.', with a letter or digit at each end", name)
	}
	return name, nil
}
