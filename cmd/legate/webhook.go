package main

import (
	"io"
	"log/slog"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/controller"
)

func newWebhookCommand() *cobra.Command {
	var valuesFile string
	var opts controller.WebhookOptions
	cmd := &cobra.Command{
		Use:   "webhook --config VALUES --listen ADDR [--cert-dir DIR]",
		Short: "Serve the admission webhook",
		Example: `  # With a certificate of your own, and no cluster:
  legate webhook --config values.yaml --listen 127.0.0.1:9443 --cert-dir ./tls

  # As the chart runs it, issuing its own:
  legate webhook --config values.yaml --listen :10250 --status-listen :9440 --name legate-webhook`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			values, err := loadValues(cmd, valuesFile)
			if err != nil {
				return err
			}
			return controller.RunWebhook(cmd.Context(), values, opts, useServerLog(cmd.ErrOrStderr(), &values.Global))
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

// useServerLog makes the log that the values ask for, and sends the libraries' logs to it.
func useServerLog(out io.Writer, global *config.Global) *slog.Logger {
	var level slog.Level
	if level.UnmarshalText([]byte(global.LogLevel)) != nil {
		level = slog.LevelDebug // Consul's "trace".
	}
	var handler slog.Handler = slog.NewTextHandler(out, &slog.HandlerOptions{Level: level})
	if global.LogJSON {
		handler = slog.NewJSONHandler(out, &slog.HandlerOptions{Level: level})
	}
	log := slog.New(handler)
	slog.SetDefault(log)
	klog.SetSlogLogger(log)
	ctrllog.SetLogger(logr.FromSlogHandler(handler))
	return log
}
