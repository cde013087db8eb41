package register_test

import (
	"strings"
	"testing"

	"github.com/muster/muster/pkg/register"
)

func TestNodeNameIsChosenAndSpeltAsTheKubelets(t *testing.T) {
	t.Setenv("NODE_NAME", "From-Env")
	for override, want := range map[string]string{
		"":                       "from-env",
		" DB-07.Example.com\r\n": "db-07.example.com",
		"under_score":            "",
		"a/b":                    "",
		" ":                      "",
		strings.Repeat("a", 254): "",
	} {
		if got, err := register.NodeName(override); got != want || (err != nil) != (want == "") {
			t.Errorf("NodeName(%q) = %q, %v; want %q", override, got, err, want)
		}
	}
}
