package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/legate-k8s/legate/internal/migrate"
	"github.com/legate-k8s/legate/internal/textfile"
)

func newMigrateCommand() *cobra.Command {
	var file string
	var options migrate.Options
	cmd := &cobra.Command{
		Use:   "migrate -f THEIR-VALUES",
		Short: "Turn consul-k8s's values into legate's, and print the steps of the handover",
		Long: "Migrate prints legate's values on standard output. On standard error it says what it dropped\n" +
			"and what cannot be kept, and gives the steps, each with its way back. It changes nothing.",
		Example: "  helm -n consul get values consul -o yaml | legate migrate -f - >" + migrate.ValuesFile,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			name, text, err := readTheirValues(file, cmd.InOrStdin())
			if err != nil {
				return fmt.Errorf("reading consul-k8s's values: %w", err)
			}
			plan, err := migrate.New(text, options)
			if err != nil {
				return fmt.Errorf("cannot migrate %s: %w", name, err)
			}
			if _, err := cmd.OutOrStdout().Write(plan.Values); err != nil {
				return err
			}
			cmd.PrintErr(plan.Report)
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&file, "filename", "f", "", "consul-k8s's values `file`, or - for standard input")
	flags.StringVar(&options.Release, "release", "consul", "the `name` of consul-k8s's Helm release")
	flags.StringVarP(&options.Namespace, "namespace", "n", "consul", "that release's `namespace`, where legate goes too")
	flags.StringVar(&options.Chart, "chart", "charts/legate", "legate's `chart`, as the steps give it to Helm")
	cobra.CheckErr(cmd.MarkFlagRequired("filename"))
	return cmd
}

func readTheirValues(path string, stdin io.Reader) (name, text string, err error) {
	const limit = 1 << 20
	if path == "-" {
		text, err = textfile.Decode(stdin, limit)
		return "standard input", text, err
	}
	text, err = textfile.Read(path, limit)
	return path, text, err
}
