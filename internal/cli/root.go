// Package cli is the command line: flags in, text out. The work is in agent and admin.
package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

// errNo is for a command that worked, and whose answer is no.
var errNo = errors.New("the answer is no")

// noIf returns errNo if the answer is no.
func noIf(no bool) error {
	if no {
		return errNo
	}
	return nil
}

// never stands in for a --timeout that is not given.
const never = time.Duration(math.MaxInt64 / 2)

// Main runs the command that the arguments name, and exits. linked is the
// version that the build gave, if any.
func Main(linked string) {
	version = linked
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	switch err := newRoot().ExecuteContext(ctx); {
	case errors.Is(err, errNo):
		os.Exit(2)
	case err != nil:
		printLines(os.Stderr, "error: ", err.Error())
		os.Exit(1)
	}
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "muster",
		Short: "Keep a Kubernetes Node true to the machine under it",
		Long: `muster registers a Node, and keeps its labels, annotations, taints, conditions
and extended resources true to the machine.

Exit status: 0 done, 1 error, 2 the answer is no.`,
		Example: `  muster plan --offline --config muster.yaml
  muster run --kubeconfig kubeconfig --config muster.yaml
  muster nodes`,
		Version: buildVersion(), SilenceUsage: true, SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("On a node:", newRun(), newPlan(), newValidate(), newFacts(), newStatus(), newWait())
	group("Across a fleet:", newNodes(), newOutliers(), newRollout(), newSnapshot(), newFit(), newTaint(), newLabel(), newCleanup(), newDoctor())
	group("On call:", newWhy(), newPause(), newResume(), newSilence(), newClear())
	group("Repairs:", newHistory(), newOut(), newReturn())
	group("Hosts outside the cluster:", newEnroll(), newRetire())
	root.AddCommand(newVersion())
	addCompletion(root)
	return root
}
