// Command client-acl-init logs a pod in to Consul and writes its agent's config.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/legate-k8s/legate/initcontainer"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := initcontainer.Main(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}
