package query

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/legate-k8s/legate/internal/suggest"
)

// Parse checks a string. It refuses what Consul would let match too much: an
// unknown key, and a filter that is missing or empty.
func Parse(text string) (Query, error) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	if command, ok := strings.CutPrefix(text, Exec+"="); ok {
		return parseCommand(command)
	}
	pairs, err := scan(text)
	if err != nil {
		return Query{}, err
	}
	names := slices.Sorted(maps.Keys(providers))
	i := slices.IndexFunc(pairs, func(p pair) bool { return p.key == "provider" })
	if i < 0 || !slices.Contains(names, pairs[i].value) {
		return Query{}, fmt.Errorf("provider is missing or unknown: use one of %s; or, for any other, exec=PROGRAM", strings.Join(names, ", "))
	}
	b := builder{Query: Query{Provider: pairs[i].value, shown: show(pairs)}, seen: map[string]bool{}}
	for _, p := range pairs {
		if err := b.add(p); err != nil {
			return Query{}, err
		}
	}
	if err := cmp.Or(b.pairTags(), b.checkEndpoint()); err != nil {
		return Query{}, err
	}
	if err := providers[b.Provider].check(&b.Query); err != nil {
		return Query{}, err
	}
	return b.Query, nil
}

// parseCommand splits at spaces and knows no shell syntax, as consul-k8s does.
func parseCommand(command string) (Query, error) {
	words := strings.Fields(command)
	if len(words) == 0 || strings.Contains(words[0], "=") {
		return Query{}, errors.New("exec= names no program: write exec=PROGRAM ARGUMENT...; there is no shell to set variables")
	}
	return Query{Provider: Exec, Command: words, shown: Exec + "=" + words[0]}, nil
}

type builder struct {
	Query
	seen map[string]bool
	// The nth key goes with the nth value.
	tagKeys, tagValues []string
}

func (b *builder) add(p pair) error {
	keys := append([]string{"provider", "endpoint"}, providers[b.Provider].keys...)
	if !slices.Contains(keys, p.key) {
		return fmt.Errorf("%s is not a key of provider=%s: the nearest is %s", p.name, b.Provider, suggest.Nearest(p.key, keys))
	}
	if list := b.list(p.key); list != nil {
		*list = append(*list, p.value)
		return filled(p.key, p.value)
	}
	switch p.key {
	case compactTag:
		b.Tags = append(b.Tags, Tag{p.value, p.second})
		return filled(p.key, p.value, p.second)
	case "label":
		key, value, ok := strings.Cut(p.value, "=")
		if !ok {
			return errors.New("label has no value: write label=KEY=VALUE")
		}
		b.Tags = append(b.Tags, Tag{key, value})
		return filled(p.key, key, value)
	}
	if b.seen[p.key] {
		return fmt.Errorf("%s is given twice: only tags, labels and selectors can be repeated", p.key)
	}
	b.seen[p.key] = true
	return b.set(p)
}

func (b *builder) list(key string) *[]string {
	if key == "tag_value" && b.Provider == GCE {
		return &b.NetworkTags
	}
	return map[string]*[]string{
		"tag_key": &b.tagKeys, "tag_name": &b.tagKeys, "label_key": &b.tagKeys,
		"tag_value": &b.tagValues, "label_value": &b.tagValues,
		"label_selector": &b.LabelSelectors, "field_selector": &b.FieldSelectors,
	}[key]
}

func (b *builder) set(p pair) (err error) {
	if flag := map[string]*bool{"host_network": &b.HostNetwork, "msft_telemetry_opt_in": &b.Telemetry}[p.key]; flag != nil {
		if *flag, err = strconv.ParseBool(cmp.Or(p.value, "false")); err != nil {
			return fmt.Errorf("%s must be true or false", p.key)
		}
		return nil
	}
	field := map[string]*string{
		"provider": &b.Provider, "endpoint": &b.Endpoint, "service": &b.Service, "secret_access_key": &b.Secret,
		"vpc_id": &b.Network, "network": &b.Network, "virtual_network": &b.Network,
		"region": &b.Region, "addr_type": &b.AddrType, "access_key_id": &b.AccessKeyID, "session_token": &b.SessionToken,
		"ecs_cluster": &b.ECSCluster, "ecs_family": &b.ECSFamily,
		"project_name": &b.Project, "zone_pattern": &b.ZonePattern, "credentials_file": &b.CredentialsFile,
		"tenant_id": &b.TenantID, "client_id": &b.ClientID, "subscription_id": &b.SubscriptionID,
		"resource_group": &b.ResourceGroup, "vm_scale_set": &b.ScaleSet,
		"kubeconfig": &b.Kubeconfig, "context": &b.Context, "namespace": &b.Namespace,
		"proto": &b.Proto, "domain": &b.Domain,
	}[p.key]
	*field = p.value
	// Left empty, each of these would widen the search.
	if slices.Contains([]*string{&b.Network, &b.ECSCluster, &b.ECSFamily, &b.ZonePattern, &b.ResourceGroup, &b.ScaleSet}, field) {
		return filled(p.key, p.value)
	}
	return nil
}

func (b *builder) pairTags() error {
	if len(b.tagKeys) != len(b.tagValues) {
		return fmt.Errorf("there are %d keys for %d values: give each as %s", len(b.tagKeys), len(b.tagValues), providers[b.Provider].tagForm)
	}
	for i, key := range b.tagKeys {
		b.Tags = append(b.Tags, Tag{key, b.tagValues[i]})
	}
	return nil
}

func filled(key string, values ...string) error {
	if slices.ContainsFunc(values, func(value string) bool { return strings.TrimSpace(value) == "" }) {
		return fmt.Errorf("%s is an empty filter: give it a value", key)
	}
	return nil
}
