package initcontainer

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/contract"
)

// readEnvironment fills in what the given flags leave out.
func (s *settings) readEnvironment(given map[string]bool) error {
	s.pod = pod{
		name:      getenv(contract.EnvPodName),
		namespace: cmp.Or(getenv(contract.EnvPodNamespace), getenv("NAMESPACE")),
		uid:       getenv(contract.EnvPodUID),
		ip:        getenv(contract.EnvPodIP),
		hostIP:    getenv(contract.EnvHostIP),
		node:      getenv(contract.EnvNodeName),
	}
	s.AuthMethod = cmp.Or(s.AuthMethod, getenv("CONSUL_LOGIN_AUTH_METHOD"))
	s.BearerFile = cmp.Or(s.BearerFile, getenv("CONSUL_LOGIN_BEARER_TOKEN_FILE"))
	s.Datacenter = cmp.Or(s.Datacenter, getenv("CONSUL_DATACENTER"))
	if err := s.readMeta(); err != nil {
		return err
	}
	if err := s.consul.ApplyConnectionEnvironment(); err != nil {
		return err
	}
	if err := s.readServers(given); err != nil {
		return err
	}
	return s.readCA()
}

func (s *settings) readMeta() error {
	s.meta = map[string]string{}
	for pair := range strings.SplitSeq(getenv("CONSUL_LOGIN_META"), ",") {
		if key, value, ok := strings.Cut(pair, "="); ok {
			s.meta[strings.TrimSpace(key)] = strings.TrimSpace(value)
		} else if strings.TrimSpace(pair) != "" {
			return fmt.Errorf("CONSUL_LOGIN_META has %q: write key=value pairs, separated by commas", pair)
		}
	}
	if s.Component != "" {
		s.meta[contract.MetaComponent] = s.Component
	}
	if s.pod.name != "" && s.pod.namespace != "" {
		s.meta[contract.MetaPod] = s.pod.namespace + "/" + s.pod.name
	}
	if s.pod.uid != "" {
		s.meta[contract.MetaPodUID] = s.pod.uid
	}
	return nil
}

func (s *settings) readServers(given map[string]bool) error {
	options := &s.consul
	addresses := getenv("CONSUL_ADDRESSES")
	switch {
	case len(s.Servers) > 0:
		options.Servers = s.Servers
	case strings.Contains(addresses, "="):
		return fmt.Errorf("CONSUL_ADDRESSES is an exec or auto-join string, which %s does not run: give DNS names or IP addresses", contract.InitContainer)
	case addresses != "":
		options.Servers = strings.Fields(strings.ReplaceAll(addresses, ",", " "))
	}

	// For a Service named consul-http, the kubelet sets this to tcp://ADDRESS.
	if text := getenv("CONSUL_HTTP_PORT"); text != "" && !strings.Contains(text, "://") && !given["server-port"] {
		var err error
		if s.ServerPort, err = strconv.Atoi(text); err != nil {
			return fmt.Errorf("CONSUL_HTTP_PORT is %q: give a port number", text)
		}
	}
	options.Port = s.ServerPort

	if err := consul.BoolFromEnv("CONSUL_USE_TLS", &options.HTTPS); err != nil {
		return err
	}
	if given["use-https"] {
		options.HTTPS = s.UseHTTPS
	}
	options.ServerName = cmp.Or(s.TLSServerName, options.ServerName)
	options.Datacenter = cmp.Or(getenv("CONSUL_LOGIN_DATACENTER"), s.Datacenter)
	return nil
}

func (s *settings) readCA() (err error) {
	options := &s.consul
	if text := getenv(contract.EnvCACert); text != "" && s.CAFile == "" {
		if options.CAPEM, err = consul.ParseCA(text); err != nil {
			return fmt.Errorf("%s %w", contract.EnvCACert, err)
		}
	}
	options.CAFile = cmp.Or(s.CAFile, getenv("CONSUL_CACERT_FILE"), options.CAFile)
	if s.ca, err = options.CA(); err != nil {
		return err
	}
	options.CAPEM, options.CAFile = s.ca, ""
	if s.SystemRoots {
		options.CAPEM = ""
	}
	return nil
}
