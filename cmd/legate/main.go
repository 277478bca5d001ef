// Command legate connects a Kubernetes cluster to Consul servers that run elsewhere.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
)

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.

	err := runAs(newRootCommand(), os.Args).ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	exit := &exitError{code: 1, err: err}
	errors.As(err, &exit)
	if exit.err != nil {
		fmt.Fprintln(os.Stderr, "legate:", err)
	}
	return exit.code
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "legate",
		Short:         "Connect a Kubernetes cluster to Consul servers that run elsewhere",
		Version:       contract.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		newApplyCommand(),
		newControllerCommand(),
		newDoctorCommand(),
		newDiscoverCommand(),
		newInjectCommand(),
		newMigrateCommand(),
		newMonitorCommand(),
		newPlanCommand(),
		newWebhookCommand(),
	)
	return root
}

// exitError ends the program with a code of its own. With a nil err it prints nothing.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string { return fmt.Sprint(e.err) }
func (e *exitError) Unwrap() error { return e.err }

// loadValues reads the values file, and shows which of its keys are ignored.
func loadValues(cmd *cobra.Command, path string) (*config.Values, error) {
	values, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	for _, notice := range values.Notices {
		cmd.PrintErrf("%s: %s\n", path, notice)
	}
	return values, nil
}
