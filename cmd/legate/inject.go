package main

import (
	"os"

	"github.com/hashicorp/consul/api"
	"github.com/spf13/cobra"

	"github.com/legate-k8s/legate/internal/manifest"
	"github.com/legate-k8s/legate/webhook"
)

func newInjectCommand() *cobra.Command {
	var valuesFile string
	var files []string
	options := manifest.Options{}
	cmd := &cobra.Command{
		Use:   "inject --config VALUES -f FILE",
		Short: "Do the webhook's work offline, on manifests",
		Long: "Inject patches every pod and pod template in the manifests as the webhook would in a\n" +
			"namespace labelled legate.consul/inject=enabled. Other documents pass through.",
		Example: "  helm template shop ./shop | legate inject --config values.yaml -f - | kubectl apply -f -",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			values, err := loadValues(cmd, valuesFile)
			if err != nil {
				return err
			}
			if ca := &values.Global.TLS.CACert; ca.File == "" && ca.Value == "" {
				ca.File = os.Getenv(api.HTTPCAFile)
			}
			injector, err := webhook.New(values)
			if err != nil {
				return err
			}
			options.Patch, options.Stdin, options.Warnings = injector.Patch, cmd.InOrStdin(), cmd.ErrOrStderr()
			return manifest.Inject(cmd.OutOrStdout(), files, options)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&valuesFile, "config", "", "the values `file`")
	flags.StringArrayVarP(&files, "filename", "f", nil, "a `file` of YAML or JSON, or - for standard input; repeatable")
	flags.StringVarP(&options.Format, "output", "o", "yaml", "the output's `format`: yaml or json")
	flags.StringVarP(&options.Namespace, "namespace", "n", "default", "the `namespace` of objects that name none")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"yaml", "json"}, cobra.ShellCompDirectiveNoFileComp)))
	cobra.CheckErr(cmd.MarkFlagRequired("config"))
	cobra.CheckErr(cmd.MarkFlagRequired("filename"))
	return cmd
}
