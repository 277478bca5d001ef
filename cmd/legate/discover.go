package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"
	"github.com/spf13/cobra"

	"github.com/legate-k8s/legate/internal/discover"
	"github.com/legate-k8s/legate/internal/discover/query"
)

// Exit codes of discover, beside 1 for a failure.
const (
	exitBadQuery = 2
	exitNoMatch  = 3
)

type discoverFlags struct {
	output              string
	ports, rejoin, once bool
	port                uint16
	timeout, interval   time.Duration
}

func newDiscoverCommand() *cobra.Command {
	var f discoverFlags
	cmd := &cobra.Command{
		Use:   "discover [flags] STRING",
		Short: "Find Consul's servers by many tags, or rejoin an agent to them",
		Long: `Prints the addresses that an auto-join string matches. The providers are aws, azure, gce,
k8s and srv; exec=PROGRAM runs a program. Tags and labels may be repeated, and all must match.

Exit code: 0 found, 1 the lookup failed, 2 the string or a flag is wrong, 3 nothing matched.`,
		Example: `  legate discover 'provider=aws region=eu-west-1 tag:key=role,value=consul tag:key=env,value=prod'
  legate discover -o json 'provider=gce project_name=p tag_value=auto-join label=env=prod'

  # Beside an agent, which CONSUL_HTTP_ADDR and its kin locate:
  legate discover --rejoin 'provider=srv service=consul domain=example.com'`,
		RunE: func(cmd *cobra.Command, words []string) error {
			q, err := f.parse(words)
			if err != nil {
				return &exitError{exitBadQuery, err}
			}
			if f.rejoin {
				err = f.rejoinAgent(cmd.Context(), q, cmd.ErrOrStderr())
			} else {
				err = f.print(cmd.Context(), q, cmd.OutOrStdout())
			}
			if errors.Is(err, query.ErrNoMatch) {
				return &exitError{exitNoMatch, err}
			}
			return err
		},
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return &exitError{exitBadQuery, err} })
	flags := cmd.Flags()
	flags.StringVarP(&f.output, "output", "o", "text", "the output's `format`: text or json")
	flags.BoolVar(&f.ports, "ports", false, "print IP:PORT where the port is known")
	flags.Uint16Var(&f.port, "port", 0, "the gossip `port` of servers whose lookup gives none; implies --ports")
	flags.DurationVar(&f.timeout, "timeout", time.Minute, "give up a lookup or a rejoin after this long")
	flags.BoolVar(&f.rejoin, "rejoin", false, "keep running, and join the local agent to the servers whenever it has lost them")
	flags.BoolVar(&f.once, "once", false, "with --rejoin, exit as soon as the agent answers an RPC")
	flags.DurationVar(&f.interval, "interval", 5*time.Second, "with --rejoin, the time between checks")
	return cmd
}

// parse takes the string in one word or many, as an exec= caller splits it.
func (f *discoverFlags) parse(words []string) (query.Query, error) {
	switch {
	case len(words) == 0:
		return query.Query{}, errors.New("no string is given: try legate discover 'provider=aws tag_key=KEY tag_value=VALUE'")
	case !slices.Contains([]string{"text", "json"}, f.output):
		return query.Query{}, fmt.Errorf("--output is %q: use text or json", f.output)
	case f.once && !f.rejoin:
		return query.Query{}, errors.New("--once needs --rejoin")
	case f.timeout <= 0 || f.interval <= 0:
		return query.Query{}, errors.New("--timeout and --interval must be above zero")
	}
	return query.Parse(strings.Join(words, " "))
}

func (f *discoverFlags) print(ctx context.Context, q query.Query, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	servers, err := discover.Lookup(ctx, q)
	if err != nil {
		return err
	}
	addresses := make([]string, len(servers))
	for i := range servers {
		server := &servers[i]
		if server.Port == 0 {
			server.Port = f.port
		}
		if addresses[i] = server.IP.String(); f.ports || f.port != 0 {
			addresses[i] = server.Address(0)
		}
	}
	if f.output == "text" {
		_, err = fmt.Fprintln(out, strings.Join(slices.Compact(addresses), " "))
		return err
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(struct {
		Provider string         `json:"provider"`
		Servers  []query.Server `json:"servers"`
	}{q.Provider, servers})
}

func (f *discoverFlags) rejoinAgent(ctx context.Context, q query.Query, log io.Writer) error {
	agent, err := api.NewClient(api.DefaultConfig())
	if err != nil {
		return fmt.Errorf("reading the CONSUL_* variables: %w", err)
	}
	rejoiner := discover.Rejoiner{
		Agent: agent, Query: q, Port: f.port, Interval: f.interval, Timeout: f.timeout, Log: slog.New(slog.NewTextHandler(log, nil)),
	}
	if f.once {
		return rejoiner.Once(ctx)
	}
	rejoiner.Watch(ctx)
	return nil
}
