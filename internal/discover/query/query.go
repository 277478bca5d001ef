// Package query parses the strings that say where Consul's servers are: Consul's
// auto-join strings, extended with many tags, and exec=. It links no cloud SDK.
//
// A string may hold credentials, so no error here quotes a value that could be one.
package query

import (
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Providers.
const (
	AWS   = "aws"
	Azure = "azure"
	GCE   = "gce"
	K8s   = "k8s"
	SRV   = "srv"
	Exec  = "exec"
)

// Tag is a key and the value that it must have.
type Tag struct{ Key, Value string }

// Query is a checked string. A server must pass every filter in it.
type Query struct {
	Provider string
	// Endpoint replaces the address of the provider's API.
	Endpoint string
	// Tags are AWS's and Azure's tags, and GCE's and Kubernetes' labels.
	Tags []Tag
	// Network is a VPC's ID, or the name of a GCE or Azure network.
	Network string
	// Service is ec2 or ecs for AWS, and the service's name for SRV.
	Service string
	// Secret is AWS's secret access key, or Azure's client secret.
	Secret string

	Region, AddrType, AccessKeyID, SessionToken, ECSCluster, ECSFamily string

	Project, ZonePattern, CredentialsFile string
	NetworkTags                           []string

	TenantID, ClientID, SubscriptionID, ResourceGroup, ScaleSet string
	Telemetry                                                   bool

	Kubeconfig, Context, Namespace string
	LabelSelectors, FieldSelectors []string
	HostNetwork                    bool

	Proto, Domain string

	// Command is exec='s program and arguments.
	Command []string

	shown string
}

// Is tells a string that is to be looked up from a plain address.
func Is(text string) bool { return strings.Contains(text, "=") }

// String returns the query without its credentials, and a command without its arguments.
func (q Query) String() string { return q.shown }

// GoString keeps credentials out of %#v too.
func (q Query) GoString() string { return q.shown }

// Emulated reports whether the endpoint is on loopback. Such a lookup must not
// go on to a real cloud or a metadata service for credentials.
func (q Query) Emulated() bool {
	endpoint, err := url.Parse(q.Endpoint)
	if err != nil {
		return false
	}
	ip, _ := netip.ParseAddr(endpoint.Hostname())
	return ip.IsLoopback() || strings.EqualFold(endpoint.Hostname(), "localhost")
}

const hidden = "(hidden)"

// shortestSecret keeps Redact from blanking a command's flags all over a message.
const shortestSecret = 8

// Redact removes the query's credentials from what an API or a program said.
func (q Query) Redact(text string) string {
	secrets := []string{q.Secret, q.SessionToken, q.AccessKeyID}
	for i, argument := range q.Command {
		_, value, _ := strings.Cut(argument, "=")
		for _, part := range []string{argument, value} {
			if i > 0 && len(part) >= shortestSecret {
				secrets = append(secrets, part)
			}
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	var replacements []string
	for _, secret := range secrets {
		if secret != "" {
			replacements = append(replacements, secret, hidden, url.QueryEscape(secret), hidden)
		}
	}
	return strings.NewReplacer(replacements...).Replace(text)
}

func show(pairs []pair) string {
	words := make([]string, len(pairs))
	for i, p := range pairs {
		switch {
		case isCredential(p.key):
			words[i] = p.key + "=" + hidden
		case p.key == compactTag:
			words[i] = p.key + "=" + quote(p.value) + compactValue + quote(p.second)
		default:
			words[i] = p.key + "=" + quote(p.value)
		}
	}
	return strings.Join(words, " ")
}

func quote(value string) string {
	if quoted := strconv.Quote(value); value == "" || strings.ContainsAny(quoted, ` \`) || strings.Contains(value, compactValue) {
		return quoted
	}
	return value
}

func isCredential(key string) bool {
	return key == "secret_access_key" || key == "session_token" || key == "access_key_id"
}
