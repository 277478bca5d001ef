package admission

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/controller/daemon"
)

// NewCommand returns `legate webhook`, which is also the whole of legate-webhook.
func NewCommand() *cobra.Command {
	var valuesFile string
	var opts Options
	cmd := &cobra.Command{
		Use:   "webhook --config VALUES --listen ADDR [--cert-dir DIR]",
		Short: "Serve the admission webhook",
		Example: `  # With a certificate of your own, and no cluster:
  legate webhook --config values.yaml --listen 127.0.0.1:9443 --cert-dir ./tls

  # In a cluster, issuing its own:
  legate webhook --config values.yaml --listen :10250 --status-listen :9440 --name legate-webhook`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			values, err := config.Load(valuesFile)
			if err != nil {
				return err
			}
			log := daemon.UseLog(cmd.ErrOrStderr(), &values.Global)
			for _, notice := range values.Notices {
				log.Info(notice, "file", valuesFile)
			}
			return Run(cmd.Context(), values, opts, log)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&valuesFile, "config", "", "the chart's values `file`")
	flags.StringVar(&opts.Listen, "listen", ":10250", "`address` for admission requests, by HTTPS")
	flags.StringVar(&opts.StatusListen, "status-listen", "", "`address` for /healthz, /readyz and /metrics, by HTTP (default: on --listen)")
	flags.StringVar(&opts.CertDir, "cert-dir", "", "`directory` with tls.crt and tls.key, read again when they change")
	flags.StringVar(&opts.Name, "name", "", "the MutatingWebhookConfiguration's `name`; without it no cluster is used")
	flags.StringVar(&opts.Namespace, "namespace", "", "`namespace` of the Secret NAME-ca and the ConfigMap NAME-host-ports (default: the pod's or the context's)")
	flags.StringVar(&opts.Kubeconfig, "kubeconfig", "", "kubeconfig `file`, outside a pod")
	flags.DurationVar(&opts.RotationOverlap, "rotation-overlap", 10*time.Minute, "how long a replaced CA stays trusted")
	flags.DurationVar(&opts.ShutdownDelay, "shutdown-delay", 0, "how long to go on serving, not ready, after a signal to stop")
	cobra.CheckErr(cmd.MarkFlagRequired("config"))
	return cmd
}
