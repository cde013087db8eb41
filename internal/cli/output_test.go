package cli

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestTableIsAlignedAndInert(t *testing.T) {
	var out strings.Builder
	cmd := &cobra.Command{}
	cmd.SetOut(&out)
	long := strings.Repeat("x", 70)
	if err := printTable(cmd, [][]cell{cells("A", "B"), {{"ééé", red}, {text: "\x1b[2J\n"}}, cells(long, "1"), cells("", "2")}); err != nil {
		t.Fatal(err)
	}
	if want := "A    B\nééé  \"\\x1b[2J\\n\"\n" + long + "  1\n     2\n"; out.String() != want {
		t.Errorf("got:\n%swant:\n%s", &out, want)
	}
}
