package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set once, by [Main].
var version string

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" && info.Main.Version != "" {
		return info.Main.Version
	}
	return "devel"
}

func newVersion() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Show the version", Example: "  muster version -o json", Args: cobra.NoArgs}
	bindOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		platform := runtime.GOOS + "/" + runtime.GOARCH
		if wantsJSON(cmd) {
			return printJSON(cmd, map[string]string{"version": buildVersion(), "go": runtime.Version(), "platform": platform})
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), "muster", buildVersion(), runtime.Version(), platform)
		return err
	}
	return cmd
}
