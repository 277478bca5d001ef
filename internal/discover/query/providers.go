package query

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
)

// AWS's services and kinds of address.
const (
	EC2       = "ec2"
	ECS       = "ecs"
	PrivateV4 = "private_v4"
	PublicV4  = "public_v4"
	PublicV6  = "public_v6"
)

type provider struct {
	keys    []string
	tagForm string
	// check also fills in defaults.
	check func(*Query) error
}

var providers = map[string]provider{
	AWS: {
		keys: []string{
			"tag_key", "tag_value", compactTag, "vpc_id", "region", "addr_type", "service", "ecs_cluster", "ecs_family",
			"access_key_id", "secret_access_key", "session_token",
		},
		tagForm: "tag_key=KEY tag_value=VALUE", check: checkAWS,
	},
	GCE: {
		keys:    []string{"tag_value", "label", "label_key", "label_value", "network", "project_name", "zone_pattern", "credentials_file"},
		tagForm: "label_key=KEY label_value=VALUE", check: checkGCE,
	},
	Azure: {
		keys: []string{
			"tag_name", "tag_value", compactTag, "virtual_network", "resource_group", "vm_scale_set",
			"subscription_id", "tenant_id", "client_id", "secret_access_key", "msft_telemetry_opt_in",
		},
		tagForm: "tag_name=NAME tag_value=VALUE", check: checkAzure,
	},
	K8s: {
		keys:  []string{"label_selector", "field_selector", "label", "namespace", "host_network", "kubeconfig", "context"},
		check: checkK8s,
	},
	SRV: {keys: []string{"service", "proto", "domain"}, check: checkSRV},
}

func isKey(key string) bool {
	for _, p := range providers {
		if slices.Contains(p.keys, key) {
			return true
		}
	}
	return false
}

func noFilter(fix string) error {
	return errors.New("there is no filter, so everything would match: add " + fix)
}

func checkAWS(q *Query) error {
	q.Service, q.AddrType = cmp.Or(q.Service, EC2), cmp.Or(q.AddrType, PrivateV4)
	switch {
	case q.Service != EC2 && q.Service != ECS:
		return errors.New("service must be ec2 or ecs")
	case !slices.Contains([]string{PrivateV4, PublicV4, PublicV6}, q.AddrType):
		return errors.New("addr_type must be private_v4, public_v4 or public_v6")
	case q.Service == EC2 && q.ECSCluster+q.ECSFamily != "":
		return errors.New("ecs_cluster and ecs_family need service=ecs")
	case q.Service == ECS && (q.AddrType != PrivateV4 || q.Network != ""):
		return errors.New("service=ecs knows neither public addresses nor VPCs: remove addr_type and vpc_id, and narrow it with ecs_cluster")
	case (q.AccessKeyID == "") != (q.Secret == "") || q.SessionToken != "" && q.Secret == "":
		return errors.New("the credentials are incomplete: give both access_key_id and secret_access_key, or none")
	case len(q.Tags) == 0:
		return noFilter("tag_key=KEY tag_value=VALUE")
	}
	return nil
}

func checkGCE(q *Query) error {
	if _, err := regexp.Compile(q.ZonePattern); err != nil {
		return errors.New("zone_pattern is not a regular expression: write it like us-west1-.*")
	}
	if len(q.Tags)+len(q.NetworkTags) == 0 {
		return noFilter("tag_value=TAG or label=KEY=VALUE")
	}
	return nil
}

func checkAzure(q *Query) error {
	switch {
	case q.ScaleSet != "" && q.ResourceGroup == "":
		return errors.New("vm_scale_set needs resource_group")
	case q.ScaleSet != "" && len(q.Tags) > 0:
		return errors.New("a scale set's interfaces have no tags: give either vm_scale_set or tags")
	case q.ScaleSet == "" && len(q.Tags) == 0:
		return noFilter("tag_name=NAME tag_value=VALUE, or resource_group=GROUP vm_scale_set=NAME")
	}
	return nil
}

func checkK8s(q *Query) error {
	q.Namespace = cmp.Or(q.Namespace, "default")
	for _, tag := range q.Tags {
		// Checked apart, so that a comma in the value cannot start another term.
		selector, err := labels.ValidatedSelectorFromSet(labels.Set{tag.Key: tag.Value})
		if err != nil {
			return errors.New("label is not a Kubernetes label: write it like label=app=consul")
		}
		q.LabelSelectors = append(q.LabelSelectors, selector.String())
	}
	byLabel, err := labels.Parse(strings.Join(q.LabelSelectors, ","))
	if err != nil {
		return errors.New(`label_selector is not a selector: write it like label_selector="app=consul,component=server"`)
	}
	byField, err := fields.ParseSelector(strings.Join(q.FieldSelectors, ","))
	if err != nil {
		return errors.New(`field_selector is not a selector: write it like field_selector="spec.serviceAccountName=consul-server"`)
	}
	if byLabel.Empty() && byField.Empty() {
		return noFilter("label_selector or field_selector")
	}
	return nil
}

func checkSRV(q *Query) error {
	q.Proto = cmp.Or(q.Proto, "tcp")
	if q.Service == "" || q.Domain == "" {
		return errors.New("provider=srv needs service and domain, and looks up _SERVICE._tcp.DOMAIN")
	}
	return nil
}

func (q *Query) checkEndpoint() error {
	if q.Endpoint == "" {
		return nil
	}
	schemes := []string{"https", "http"}
	if q.Provider == SRV {
		schemes = []string{"dns"}
	}
	if !strings.Contains(q.Endpoint, "://") {
		q.Endpoint = schemes[0] + "://" + q.Endpoint
	}
	endpoint, err := url.Parse(q.Endpoint)
	if err != nil || !slices.Contains(schemes, endpoint.Scheme) || endpoint.Hostname() == "" || endpoint.User != nil || endpoint.RawQuery != "" {
		return fmt.Errorf("endpoint must be like %s://HOST:PORT, with no user or query", schemes[0])
	}
	// AWS signs its requests. The others would send a bearer token in the clear.
	if endpoint.Scheme == "http" && q.Provider != AWS && !q.Emulated() {
		return errors.New("endpoint must use https://, unless it is on loopback")
	}
	return nil
}
