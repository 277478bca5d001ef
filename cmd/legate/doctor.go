package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/legate-k8s/legate/internal/doctor"
)

// doctor's exit codes.
const (
	doctorFailed     = 1
	doctorNoReport   = 2
	doctorIncomplete = 3
)

type doctorFlags struct {
	config, kubeconfig, context, namespace, output string
	timeout                                        time.Duration
}

type examination func(context.Context, doctor.Options) (*doctor.Report, error)

func newDoctorCommand() *cobra.Command {
	var f doctorFlags
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check every hop from a new pod to Consul, and say which is broken",
		Long: "Doctor finds legate or consul-k8s in the cluster, and prints a tick, or a cause and its fix,\n" +
			"for each hop. It leaves nothing behind. CONSUL_HTTP_ADDR, CONSUL_HTTP_TOKEN and their kin\n" +
			"override what it finds.\n\n" +
			"Exit codes: 0 all is well, 1 a hop failed, 2 it could not run, 3 a hop could not be checked.",
		Example: "  legate doctor\n  legate doctor pod shop/web-0\n  legate doctor --config values.yaml -o json",
		Args:    func(cmd *cobra.Command, args []string) error { return noReport(cobra.NoArgs(cmd, args)) },
		RunE:    func(cmd *cobra.Command, _ []string) error { return f.run(cmd, doctor.Cluster) },
	}
	cmd.AddCommand(&cobra.Command{
		Use:     "pod NS/NAME",
		Short:   "Say why a pod was or was not injected, or why its login fails",
		Example: "  legate doctor pod shop/web-0",
		RunE: func(cmd *cobra.Command, args []string) error {
			namespace, name, _ := strings.Cut(strings.Join(args, "/"), "/")
			if len(args) != 1 || namespace == "" || name == "" || strings.Contains(name, "/") {
				return noReport(errors.New("name one pod as NS/NAME, like shop/web-0"))
			}
			return f.run(cmd, func(ctx context.Context, options doctor.Options) (*doctor.Report, error) {
				return doctor.Pod(ctx, options, namespace, name)
			})
		},
	})
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return noReport(err) })
	flags := cmd.PersistentFlags()
	flags.StringVar(&f.config, "config", "", "a values `file`, in place of the release's")
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "the kubeconfig `file` (default: as kubectl)")
	flags.StringVar(&f.context, "context", "", "the kubeconfig's `context`")
	flags.StringVarP(&f.namespace, "namespace", "n", "", "the installation's `namespace` (default: any; with --config, the context's)")
	flags.StringVarP(&f.output, "output", "o", "text", "the output's `format`: text or json")
	flags.DurationVar(&f.timeout, "timeout", 10*time.Second, "how long each network probe may take")
	return cmd
}

func noReport(err error) error {
	if err == nil {
		return nil
	}
	return &exitError{code: doctorNoReport, err: err}
}

func (f *doctorFlags) run(cmd *cobra.Command, examine examination) error {
	options, err := f.options(cmd)
	if err != nil {
		return noReport(err)
	}
	report, err := examine(cmd.Context(), options)
	if cmd.Context().Err() != nil {
		err = errors.New("interrupted")
	}
	if err != nil {
		return noReport(err)
	}
	if f.output == "json" {
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(report)
	} else {
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "\n%s\n", report.Summary())
	}
	switch {
	case err != nil:
		return noReport(err)
	case report.Status == doctor.Failed:
		return &exitError{code: doctorFailed}
	case report.Status == doctor.Unchecked:
		return &exitError{code: doctorIncomplete}
	}
	return nil
}

func (f *doctorFlags) options(cmd *cobra.Command) (options doctor.Options, err error) {
	if f.output = strings.ToLower(f.output); f.output != "text" && f.output != "json" {
		return options, fmt.Errorf("--output is %q: use text or json", f.output)
	}
	if f.timeout <= 0 {
		return options, fmt.Errorf("--timeout is %s: use a time like 10s", f.timeout)
	}
	options = doctor.Options{Namespace: f.namespace, Timeout: f.timeout, Done: func(hop doctor.Hop) {
		if f.output == "text" {
			_, _ = fmt.Fprint(cmd.OutOrStdout(), hop)
		}
	}}
	if f.config != "" {
		if options.Values, err = loadValues(cmd, f.config); err != nil {
			return options, err
		}
	}

	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	source := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: f.context})
	if options.Cluster, err = source.ClientConfig(); clientcmd.IsEmptyConfig(err) {
		return options, errors.New("no cluster is named: give --kubeconfig, or set KUBECONFIG")
	}
	if err == nil && f.config != "" && f.namespace == "" {
		options.Namespace, _, err = source.Namespace()
	}
	if err != nil {
		return options, fmt.Errorf("loading the kubeconfig: %w", err)
	}

	host, _ := os.Hostname()
	options.Here = "this machine, " + host
	if own, err := rest.InClusterConfig(); err == nil && own.Host == options.Cluster.Host {
		options.Here, options.InCluster = "this pod, "+host, true
	}
	return options, nil
}
