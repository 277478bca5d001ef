// Command legate-webhook is `legate webhook` alone. The chart runs it because a
// process keeps much of its program resident, and legate's holds the cloud SDKs.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/internal/controller/admission"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.

	// The live heap is a few MiB, so collecting early costs little and keeps the peak down.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(30)
	}

	cmd := admission.NewCommand()
	cmd.Use, cmd.Version, cmd.SilenceUsage = "legate-"+cmd.Use, contract.Version, true
	if cmd.ExecuteContext(ctx) != nil {
		os.Exit(1)
	}
}
