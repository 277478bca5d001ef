package main

import "github.com/spf13/cobra"

func newApplyCommand() *cobra.Command {
	var flags stateFlags
	cmd := &cobra.Command{
		Use:   "apply -f PATH [--prune]",
		Short: "Make Consul hold what documents declare",
		Long: "Apply checks every document, shows the plan, and writes what differs.\n" +
			"It writes nothing if an object is someone else's, or if someone else changed one.\n" +
			"If it is interrupted, run it again.",
		Example: "  CONSUL_HTTP_ADDR=https://consul.example.com:8501 legate apply -f consul/ --owner shop --prune",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			command, err := flags.command(cmd)
			if err != nil {
				return err
			}
			return command.Apply(cmd.Context())
		},
	}
	flags.register(cmd)
	return cmd
}
