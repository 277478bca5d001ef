// server-acl-init registers this cluster with the Consul servers: once, or with -watch for good.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"k8s.io/klog/v2"

	"github.com/legate-k8s/legate/internal/authmethod"
	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/internal/reaper"
)

func main() {
	f, err := parseFlags(os.Args[1:], os.Stderr)
	switch {
	case errors.Is(err, flag.ErrHelp):
		return
	case err != nil:
		fmt.Fprintf(os.Stderr, "server-acl-init: %v\nSee server-acl-init -help.\n", err)
		os.Exit(2)
	case f.version:
		fmt.Println(contract.Version)
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, f)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "server-acl-init:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, f *flags) error {
	values, err := f.values()
	if err != nil {
		return err
	}
	log := newLogger(values.Global)
	for _, notice := range values.Notices {
		log.Warn(notice)
	}
	if values.ClientEnabled() && values.Global.ACLs.ManageSystemACLs && len(values.AuthMethod.NodeAgents) == 0 && !f.remove {
		log.Warn("client.enabled is set but no node agent is listed: name the DaemonSet's service account with -node-agent or authMethod.nodeAgents")
	}
	loader := &loader{flags: f}
	settings, err := loader.load(ctx)
	if err != nil {
		return err
	}
	options := &authmethod.Options{DryRun: f.dryRun, ProofTimeout: f.proofTimeout, Log: log}
	if f.watch {
		options.ReviewerTTL, options.ReviewerRefresh = f.reviewerTTL, f.reviewerRefresh
	}
	if f.watch && !f.dryRun {
		options.Changed = func(change string) { log.Info(change) }
		return watch(ctx, f, loader, settings, options)
	}
	return once(ctx, f, settings, options)
}

// once prints each change on standard output.
func once(ctx context.Context, f *flags, settings *authmethod.Settings, options *authmethod.Options) (err error) {
	changes := 0
	options.Changed = func(change string) {
		if changes++; f.dryRun {
			change = "would " + change
		}
		fmt.Println(change)
	}
	switch {
	case f.handBack:
		err = authmethod.HandBack(ctx, settings, options, f.timeout)
	case f.remove:
		err = authmethod.Remove(ctx, settings, options, f.clusterUID, f.timeout)
	default:
		err = authmethod.Once(ctx, settings, options, f.timeout)
	}
	if err != nil {
		return err
	}
	if changes == 0 {
		fmt.Println("nothing to change")
	}
	if !f.dryRun || f.remove || !f.reap || !settings.Values.Global.ACLs.ManageSystemACLs {
		return nil
	}
	view, err := authmethod.NewView(ctx, settings)
	if err != nil {
		return err
	}
	strays, err := reaper.Find(ctx, view, settings.Kube.Metadata)
	for _, stray := range strays {
		fmt.Printf("-watch would delete token %s of pod %q: %s\n", stray.Accessor, stray.Pod, stray.Reason)
	}
	return err
}

func newLogger(global config.Global) *slog.Logger {
	var level slog.Level
	// The values were validated, and trace is the one level that slog lacks.
	_ = level.UnmarshalText([]byte(strings.Replace(global.LogLevel, "trace", "debug", 1)))
	options := &slog.HandlerOptions{Level: level}
	log := slog.New(slog.NewTextHandler(os.Stderr, options))
	if global.LogJSON {
		log = slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	klog.SetSlogLogger(log)
	return log
}
