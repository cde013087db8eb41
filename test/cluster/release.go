package cluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// ReleasedCommit is the release that today's muster must stay compatible with.
const ReleasedCommit = "3818227"

// Released returns the binary and the source of [ReleasedCommit], building it
// from git history on first use. Neither may be modified.
func Released(ctx context.Context) (binary, sourceDir string, err error) {
	dir, err := cached("release-"+ReleasedCommit, "Building muster "+ReleasedCommit, func(dir string) error {
		source, archive := filepath.Join(dir, "source"), filepath.Join(dir, "source.tar")
		if err := os.MkdirAll(source, 0o755); err != nil {
			return err
		}
		if err := run(ctx, Root(), "git", "archive", "--output", archive, ReleasedCommit); err != nil {
			return fmt.Errorf("%w\na shallow clone lacks the release; run git fetch --unshallow", err)
		}
		defer os.Remove(archive)
		if err := run(ctx, source, "tar", "-xf", archive); err != nil {
			return err
		}
		return run(ctx, source, "go", "build", "-buildvcs=false", "-trimpath", "-gcflags=all=-l", "-ldflags", "-s -w",
			"-o", filepath.Join(dir, "muster"), "./cmd/agent")
	})
	if err != nil {
		return "", "", err
	}
	return filepath.Join(dir, "muster"), filepath.Join(dir, "source"), nil
}
