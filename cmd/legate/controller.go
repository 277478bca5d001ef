package main

import (
	"github.com/spf13/cobra"

	"github.com/legate-k8s/legate/internal/controller"
	"github.com/legate-k8s/legate/internal/controller/daemon"
)

func newControllerCommand() *cobra.Command {
	var valuesFile string
	var opts controller.Options
	cmd := &cobra.Command{
		Use:   "controller --config VALUES",
		Short: "Find the servers, keep declared state true, and expose servers",
		Long: `Runs whichever of these the values turn on: discovery, declared state, exposed servers, and
copies of the client certificate.
Of the replicas that share a Lease, one works and the others stand by.`,
		Example: `  # As the chart runs it:
  legate controller --config values.yaml --name legate-controller --status-listen :9440`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			values, err := loadValues(cmd, valuesFile)
			if err != nil {
				return err
			}
			return controller.Run(cmd.Context(), values, opts, daemon.UseLog(cmd.ErrOrStderr(), &values.Global))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&valuesFile, "config", "", "the chart's values `file`")
	flags.StringVar(&opts.StatusListen, "status-listen", "", "`address` for /healthz, /readyz and /metrics, by HTTP (default: none)")
	flags.StringVar(&opts.Name, "name", "legate-controller", "the Lease's `name`")
	flags.StringVar(&opts.Namespace, "namespace", "", "the Lease's `namespace` (default: the pod's or the context's)")
	flags.StringVar(&opts.Kubeconfig, "kubeconfig", "", "kubeconfig `file`, outside a pod")
	cobra.CheckErr(cmd.MarkFlagRequired("config"))
	return cmd
}
