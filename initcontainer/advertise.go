package initcontainer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/legate-k8s/legate/internal/contract"
)

// serverConfig is all that an exposed server gets: its name, TLS and ACLs stay its own.
type serverConfig struct {
	AdvertiseAddr    string      `json:"advertise_addr,omitempty"`
	AdvertiseAddrWAN string      `json:"advertise_addr_wan,omitempty"`
	Ports            serverPorts `json:"ports"`
	RetryJoin        []string    `json:"retry_join,omitempty"`
}

type serverPorts struct {
	Server  int `json:"server"`
	SerfLAN int `json:"serf_lan,omitempty"`
	SerfWAN int `json:"serf_wan,omitempty"`
}

const advertisePollInterval = 200 * time.Millisecond

var errNoAddress = errors.New("the pod has no address in its annotation " + contract.AdvertiseAnnotation +
	". The pod's events say what legate controller waits for; if there are none, see that it runs")

// awaitAddress waits for the kubelet to put the controller's annotation in the file.
func (s *session) awaitAddress(ctx context.Context) (err error) {
	s.log.Info("waiting for this server's outside address", "annotation", contract.AdvertiseAnnotation)
	s.advertisement, err = backoff.Retry(ctx, s.readAddress,
		backoff.WithBackOff(backoff.NewConstantBackOff(advertisePollInterval)), backoff.WithMaxElapsedTime(s.Timeout))
	switch {
	case err == nil:
		s.log.Info("advertising", "ip", s.advertisement.IP)
	case ctx.Err() != nil:
		return fmt.Errorf("stopped by a signal: %w", errNoAddress)
	case errors.Is(err, errNoAddress):
		return fmt.Errorf("gave up after %s: %w", s.Timeout, errNoAddress)
	}
	return err
}

func (s *session) readAddress() (*contract.Advertisement, error) {
	text, err := os.ReadFile(s.AdvertiseFile)
	if err != nil {
		return nil, backoff.Permanent(fmt.Errorf("-advertise-file: %w. Mount the annotation %s there, by the downward API", err, contract.AdvertiseAnnotation))
	}
	// The controller replaces whatever is not for this pod.
	var found contract.Advertisement
	if json.Unmarshal(text, &found) != nil || found.PodUID != s.pod.uid {
		return nil, errNoAddress
	}
	if found.Version != contract.AdvertisementVersion {
		return nil, backoff.Permanent(fmt.Errorf("the annotation %s has version %d, and this image reads %d: give init.image the controller's release, and delete the pod",
			contract.AdvertiseAnnotation, found.Version, contract.AdvertisementVersion))
	}
	if _, err := netip.ParseAddr(found.IP); err != nil || found.ServerPort == 0 {
		return nil, backoff.Permanent(fmt.Errorf("the annotation %s lacks an IP address or a port: %.200s. Only the controller should write it: delete the pod",
			contract.AdvertiseAnnotation, strings.TrimSpace(string(text))))
	}
	return &found, nil
}

func (s *session) serverConfig() serverConfig {
	a := s.advertisement
	config := serverConfig{
		// Consul would otherwise give the WAN pool the LAN's address, where its port is not open.
		AdvertiseAddrWAN: s.pod.ip,
		Ports:            serverPorts{Server: a.ServerPort, SerfLAN: a.SerfLANPort, SerfWAN: a.SerfWANPort},
		RetryJoin:        a.Join,
	}
	if a.SerfLANPort != 0 {
		config.AdvertiseAddr = a.IP
	}
	if a.SerfWANPort != 0 {
		config.AdvertiseAddrWAN = a.IP
	}
	return config
}

// configJSON returns the contents of contract.ConfigFileName.
func (s *session) configJSON() ([]byte, error) {
	if s.advertisement != nil {
		return json.MarshalIndent(s.serverConfig(), "", "  ")
	}
	return json.MarshalIndent(s.agentConfig(), "", "  ")
}

func (s *settings) checkAdvertiseFile() error {
	if s.AdvertiseFile != "" && (s.ConfigDir == "" || s.pod.uid == "" || s.AuthMethod != "" || s.Advertise != "") {
		return fmt.Errorf("-advertise-file is for a server: it needs -acl-dir and %s, and goes with neither -acl-auth-method nor -advertise", contract.EnvPodUID)
	}
	return nil
}
