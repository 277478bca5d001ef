package migrate

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/legate-k8s/legate/internal/config"
)

// keep returns what the type has a field for, and notes the rest.
func (m *migration) keep(section tree, shape reflect.Type, prefix string) (tree, error) {
	fields := map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(shape) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[name] = field.Type
		}
	}
	kept := tree{}
	for _, name := range slices.Sorted(maps.Keys(section)) {
		value, key, field := section[name], prefix+name, fields[name]
		inner, isSection := value.(tree)
		switch {
		case value == nil:
		case field == nil:
			if err := m.drop(key, value); err != nil {
				return nil, err
			}
		case field.Kind() != reflect.Struct || field == reflect.TypeFor[config.ChartOnly]():
			kept[name] = value
		case !isSection:
			return nil, fmt.Errorf("%s must hold keys and values, indented beneath it", key)
		default:
			var err error
			if inner, err = m.keep(inner, field, key+"."); err != nil {
				return nil, err
			}
			if len(inner) > 0 {
				kept[name] = inner
			}
		}
	}
	return kept, nil
}

// reasons says more than config does of why a key can go.
var reasons = map[string]string{
	"server":                          "legate runs no servers",
	"ui":                              "the servers serve the UI",
	"fullnameOverride":                "global.name now holds the name",
	"nameOverride":                    "global.name now holds the name",
	"global.imageK8S":                 "legate has images of its own",
	"global.tls.caKey":                "legate never holds the CA's key",
	"global.openshift":                "legate ships no SecurityContextConstraints, so give its service accounts one",
	"externalServers.grpcPort":        "legate uses the servers' HTTP API alone",
	"client.logLevel":                 "the agents follow global.logLevel, or log_level in client.extraConfig",
	"client.extraContainers":          "legate's DaemonSet takes no further containers, so run them in one of your own",
	"client.snapshotAgent":            "it is part of Consul Enterprise",
	"dns.enableRedirection":           "it is part of the service mesh",
	"dns.proxy":                       "the node agents answer DNS",
	"global.trustedCAs":               "put the servers' CA in global.tls.caCert",
	"global.enterpriseLicense":        "legate does not support Consul Enterprise",
	"externalServers.skipServerWatch": "legate tries each of the hosts in turn",
}

func (m *migration) drop(key string, value any) error {
	refusal, warning, known := config.Foreign(key)
	reason := reasons[key]
	switch on := featureOn(value); {
	case on && refusal != "":
		return fmt.Errorf("%s is on, but %s", key, refusal)
	case on && warning != "":
		reason = warning
		note(&m.notes.Lost, "%s is on, but %s. It stops when consul-k8s is uninstalled.", key, warning)
	case reason != "":
	case known:
		reason = "legate has no use for it"
	default:
		reason = "legate does not know this key"
	}
	note(&m.notes.Dropped, "%s: %s.", printable(key), reason)
	return nil
}

// printable keeps a key from the file from passing for a line of the steps.
func printable(key string) string {
	if quoted := fmt.Sprintf("%q", key); quoted != `"`+key+`"` {
		return quoted
	}
	return key
}

var chartReference = regexp.MustCompile(`\{\{[^}]*(\btemplate\b|\binclude\b|\.(Values|Release|Chart)\b)`)

// checkTemplates refuses what would render differently in another chart, or not at all.
func (m *migration) checkTemplates() error { return findTemplate(m.ours, "") }

func findTemplate(section tree, prefix string) error {
	for _, name := range slices.Sorted(maps.Keys(section)) {
		switch value := section[name].(type) {
		case tree:
			if err := findTemplate(value, prefix+name+"."); err != nil {
				return err
			}
		case string:
			if chartReference.MatchString(value) {
				return fmt.Errorf("%s is a template that refers to consul-k8s's chart or release: write out what it gives, which helm get manifest shows", prefix+name)
			}
		}
	}
	return nil
}
