package main

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/legate-k8s/legate/internal/state/monitor"
)

func newMonitorCommand() *cobra.Command {
	var flags ownerFlags
	var refresh time.Duration
	cmd := &cobra.Command{
		Use:   "monitor [--owner NAME]",
		Short: "Run the checks of the external services that legate apply made",
		Long: "Monitor reads an owner's checks from Consul, runs them until it is stopped,\n" +
			"and writes a status only when it changes. It follows later applies.",
		Example: "  CONSUL_HTTP_ADDR=https://consul.example.com:8501 legate monitor --owner shop",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if refresh < time.Second {
				return fmt.Errorf("--refresh is %s: use at least 1s", refresh)
			}
			connector, err := flags.connector(cmd)
			if err != nil {
				return err
			}
			log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
			checks := &monitor.Monitor{Connect: connector.Connect, Owner: flags.owner, Refresh: refresh, Log: log}
			return checks.Run(cmd.Context(), true)
		},
	}
	flags.register(cmd)
	cmd.Flags().DurationVar(&refresh, "refresh", monitor.DefaultRefresh, "how often to look for new, changed and removed checks")
	return cmd
}
