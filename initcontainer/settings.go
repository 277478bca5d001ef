package initcontainer

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"strings"

	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/contract"
)

const defaultTerminationLog = "/dev/termination-log"

const usage = `client-acl-init logs a pod in to Consul, and writes its token and its agent's config.

  client-acl-init -server-address=consul.example.com -use-https -ca-file=ca.pem \
    -acl-auth-method=consul-k8s-component-auth-method -acl-dir=/consul/aclconfig

Flags win over consul-k8s's variables (CONSUL_ADDRESSES, CONSUL_LOGIN_AUTH_METHOD, ...),
and those over the Consul CLI's (CONSUL_HTTP_ADDR, CONSUL_CACERT, ...).

`

// settings is the flags and the environment, merged and checked.
type settings struct {
	contract.Init
	initType       string
	terminationLog string
	version        bool

	level   slog.Level
	pod     pod
	meta    map[string]string
	service *contract.Service
	consul  consul.Options
	// ca is Consul's CA, which consul may leave out in favour of the system's roots.
	ca string
}

// pod is what the downward API says.
type pod struct {
	name, namespace, uid, ip, hostIP, node string
}

// parseSettings returns enough to report an error with, even when it fails.
func parseSettings(args []string, help io.Writer) (*settings, error) {
	s := new(settings)
	fs := flag.NewFlagSet("client-acl-init", flag.ContinueOnError)
	fs.SetOutput(io.Discard)
	s.Bind(fs)
	fs.StringVar(&s.initType, "init-type", "", "client is short for -acl-dir="+contract.ConfigDir)
	fs.StringVar(&s.terminationLog, "termination-log", defaultTerminationLog, "`file` to copy the last error to")
	fs.BoolVar(&s.version, "version", false, "print the version")
	fs.DurationVar(&s.consul.Timeout, "consul-api-timeout", consul.DefaultTimeout, "the limit for each request but the login")

	switch err := fs.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		_, _ = io.WriteString(help, usage)
		fs.SetOutput(help)
		fs.PrintDefaults()
		return s, err
	case err != nil:
		return s, fmt.Errorf("%w (-help lists the flags)", err)
	case fs.NArg() > 0:
		return s, fmt.Errorf("%q is not a flag: write switches as -use-https or -use-https=false", fs.Arg(0))
	case s.version:
		return s, nil
	}
	given := map[string]bool{}
	fs.Visit(func(f *flag.Flag) { given[f.Name] = true })
	if err := s.readEnvironment(given); err != nil {
		return s, err
	}
	s.applyDefaults()
	return s, s.check()
}

func (s *settings) applyDefaults() {
	if strings.EqualFold(s.initType, "client") {
		s.ConfigDir = cmp.Or(s.ConfigDir, contract.ConfigDir)
	}
	s.Timeout = cmp.Or(s.Timeout, contract.InitTimeout)
	s.BearerFile = cmp.Or(s.BearerFile, contract.BearerFile)
	if s.AuthMethod != "" {
		s.TokenFile = cmp.Or(s.TokenFile, contract.TokenFile)
	}
}

func (s *settings) check() error {
	if level := strings.ToLower(cmp.Or(s.LogLevel, "info")); level == "trace" {
		s.level = slog.LevelDebug
	} else if err := s.level.UnmarshalText([]byte(level)); err != nil {
		return fmt.Errorf("-log-level is %q: use debug, info, warn or error", s.LogLevel)
	}
	if _, err := netip.ParseAddr(s.Advertise); s.Advertise != "" && err != nil {
		return fmt.Errorf("-advertise is %q: give an IP address", s.Advertise)
	}
	for i, address := range s.Join {
		var err error
		if s.Join[i], err = consul.WithPort(strings.TrimSpace(address), contract.GossipPort); err != nil {
			return fmt.Errorf("-retry-join: %w", err)
		}
	}
	if err := errors.Join(s.fillAgentConfig(), s.readService(), s.checkDNSTokenKey(), s.checkAdvertiseFile()); err != nil {
		return err
	}
	switch {
	case s.AuthMethod == "" && s.ConfigDir == "" && s.TokenFile == "":
		return errors.New("there is nothing to do: set -acl-auth-method to log in, or -acl-dir to write an agent's config")
	case s.Timeout < 0:
		return errors.New("-timeout is negative: give a duration like 5m")
	case s.ServerPort < 0 || s.ServerPort > 65535 || s.GossipPort < 0 || s.GossipPort > 65535:
		return errors.New("-server-port and -gossip-port must be from 1 to 65535")
	case s.GossipKeyKV && s.Cluster == "":
		return errors.New("-gossip-key-from-kv needs -cluster, which is global.name")
	}
	return nil
}

func getenv(name string) string { return strings.TrimSpace(os.Getenv(name)) }
