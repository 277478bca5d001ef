package authmethod

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/hashicorp/consul/api"
	"k8s.io/apimachinery/pkg/types"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
)

// methodConfig is the Config of an auth method of either type.
type methodConfig struct {
	Host              string `json:",omitempty"`
	CACert            string `json:",omitempty"`
	ServiceAccountJWT string `json:",omitempty"`

	JWTValidationPubKeys []string                  `json:",omitempty"`
	JWKSURL              string                    `json:",omitempty"`
	JWKSCACert           string                    `json:",omitempty"`
	JWTSupportedAlgs     []jose.SignatureAlgorithm `json:",omitempty"`
	BoundIssuer          string                    `json:",omitempty"`
	BoundAudiences       []string                  `json:",omitempty"`
	ClaimMappings        map[string]string         `json:",omitempty"`
}

// storedConfig reads what it can of a method's Config. What it cannot is then replaced.
func storedConfig(stored *api.ACLAuthMethod) methodConfig {
	var parsed methodConfig
	if stored != nil {
		convert(stored.Config, &parsed)
	}
	return parsed
}

// convert goes between methodConfig and the untyped map of Consul's API.
func convert(from, to any) {
	if encoded, err := json.Marshal(from); err == nil {
		_ = json.Unmarshal(encoded, to)
	}
}

// A candidate is one way for Consul to verify this cluster's tokens.
type candidate struct {
	// name is a Host, or says where the signing keys are. source says who suggested it.
	name, source string
	// configs differ in their credentials alone. The first that passes is taken.
	configs []methodConfig
	failure string
}

// facts is what a method's config derives from in the cluster. It is cheap to
// read, so a Watcher polls it to learn when a new proof is needed.
type facts struct {
	reviewerUID types.UID
	ca          string
	keys        []string
}

func (p *pass) readFacts(ctx context.Context, m method) (known facts, err error) {
	if _, err := p.ensureAccount(ctx, probeName(p.cluster)); err != nil {
		return known, err
	}
	// The keys matter to both types: they also sign the reviewer's token.
	known.keys, err = p.Kube.signingKeys(ctx)
	if m.kind == config.MethodJWT {
		if p.Values.AuthMethod.JWKSURL != "" {
			return known, nil
		}
		return known, err
	}
	if known.reviewerUID, err = p.ensureReviewer(ctx); err != nil {
		return known, err
	}
	known.ca, err = p.Kube.clusterCA(ctx)
	return known, err
}

// candidates returns what to try for a method, and the probe's token to try it
// with. With asItIs, the stored address stays and only credentials are renewed.
func (p *pass) candidates(ctx context.Context, m method, known facts, stored methodConfig, asItIs bool) ([]candidate, string, error) {
	var audiences []string
	if m.kind == config.MethodJWT {
		audiences = []string{p.cluster.JWTAudience()}
	}
	probe, err := p.mint(ctx, probeName(p.cluster), contract.BearerLifetimeSeconds*time.Second, audiences...)
	if err != nil {
		return nil, "", err
	}
	if m.kind == config.MethodJWT {
		return []candidate{p.jwtCandidate(known, stored, readClaims(probe), asItIs)}, probe, nil
	}
	hosts, err := p.hostCandidates(ctx, known, stored, asItIs)
	return hosts, probe, err
}

func (p *pass) hostCandidates(ctx context.Context, known facts, stored methodConfig, asItIs bool) ([]candidate, error) {
	hosts, cas := []candidate{{name: stored.Host, source: "the auth method"}}, []string{known.ca, p.HostCA, stored.CACert}
	if !asItIs {
		hosts, cas = p.findHosts(ctx), []string{cmp.Or(p.HostCA, known.ca)}
	}
	if cas = slices.Compact(slices.DeleteFunc(cas, func(ca string) bool { return ca == "" })); len(cas) == 0 {
		return nil, errors.New("neither the kubeconfig nor the ConfigMap kube-root-ca.crt has the API server's CA, " +
			"which Consul needs: set authMethod.caCert")
	}
	tokens, err := p.reviewerTokens(ctx, stored.ServiceAccountJWT)
	if err != nil {
		return nil, err
	}
	for i := range hosts {
		for _, ca := range cas {
			for _, token := range tokens {
				hosts[i].configs = append(hosts[i].configs, methodConfig{Host: hosts[i].name, CACert: ca, ServiceAccountJWT: token})
			}
		}
	}
	// The Host in use goes first, so that a better one that comes and goes causes no flapping.
	if i := slices.IndexFunc(hosts, func(c candidate) bool { return c.name == stored.Host }); i > 0 {
		hosts = slices.Concat(hosts[i:i+1], hosts[:i], hosts[i+1:])
	}
	return hosts, nil
}

func (p *pass) jwtCandidate(known facts, stored methodConfig, probe claims, asItIs bool) candidate {
	wanted := methodConfig{
		JWKSURL: p.Values.AuthMethod.JWKSURL, JWKSCACert: p.HostCA,
		JWTSupportedAlgs: signingAlgorithms,
		BoundIssuer:      probe.identity.issuer,
		BoundAudiences:   []string{p.cluster.JWTAudience()},
		ClaimMappings:    map[string]string{"/kubernetes.io/namespace": "namespace", "/kubernetes.io/serviceaccount/name": "name"},
	}
	if asItIs {
		wanted.JWKSURL, wanted.JWKSCACert = stored.JWKSURL, stored.JWKSCACert
	}
	if wanted.JWKSURL != "" {
		return candidate{name: wanted.JWKSURL, source: "authMethod.jwksURL", configs: []methodConfig{wanted}}
	}
	wanted.JWTValidationPubKeys, wanted.JWKSCACert = known.keys, ""
	return candidate{name: "the cluster's signing keys", source: jwksPath, configs: []methodConfig{wanted}}
}
