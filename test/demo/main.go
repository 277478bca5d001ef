// Command demo does legate's whole job once, on loopback, and cleans up.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

func main() { os.Exit(run()) }

func run() int {
	// SIGPIPE, so that `make demo | head` cleans up too.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()

	var d demo
	defer d.cleanUp()

	steps := d.steps()
	for i, step := range steps {
		fmt.Printf("\n[%d/%d] %s\n", i+1, len(steps), step.title)
		err := step.run(ctx)
		if ctx.Err() != nil {
			fmt.Println("\nInterrupted.")
			return 130
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, "\nThe demo failed:", err)
			return 1
		}
	}
	fmt.Printf("\nThe pod logged in with its own service account, and its agent %s is alive.\n", d.agentName)
	return 0
}
