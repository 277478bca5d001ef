// Package migrate turns the values of a consul-k8s release into legate's, and
// into the steps that hand the cluster over. It talks to nothing.
package migrate

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
)

// NodeLabel says whose agent a node runs. A node without it runs legate's.
const NodeLabel = contract.Prefix + "node-agent"

// Values of NodeLabel under which legate's agent stays off a node.
const (
	nodeTheirs = "consul-k8s"
	nodeEmpty  = "none"
)

// ourRelease is the name under which the steps install the chart.
const ourRelease = "legate"

// Options is what a values file does not say.
type Options struct {
	// Release and Namespace are consul-k8s's. legate goes in the same namespace, where the Secrets are.
	Release, Namespace string
	// Chart is legate's chart, as Helm would be given it.
	Chart string
}

// Plan is a handover.
type Plan struct {
	// Values is legate's values file.
	Values []byte
	// Report says what was dropped, added and lost, and then gives the steps.
	Report string
}

// migration holds the values while they change from theirs to ours.
type migration struct {
	Options
	theirs, ours tree
	notes        notes
}

type notes struct{ Dropped, Added, Check, Lost []string }

func note(list *[]string, format string, args ...any) {
	*list = append(*list, fmt.Sprintf(format, args...))
}

// New plans the handover of a release that has these values.
func New(theirValues string, options Options) (*Plan, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	theirs, err := parseTree(theirValues)
	if err != nil {
		return nil, err
	}
	m := &migration{Options: options, theirs: theirs}
	if m.ours, err = m.keep(theirs, reflect.TypeFor[config.Values](), ""); err != nil {
		return nil, err
	}
	for _, change := range []func() error{m.checkServers, m.makeExplicit, m.checkTemplates, m.prepareAgents} {
		if err := change(); err != nil {
			return nil, err
		}
	}
	text, err := yaml.Marshal(m.ours)
	if err != nil {
		return nil, err
	}
	values, err := config.Parse(string(text))
	if err != nil {
		return nil, fmt.Errorf("legate would refuse these values: %w", withoutLine(err))
	}
	m.noteLosses(values)
	report, err := m.report(values)
	return &Plan{Values: text, Report: report}, err
}

func (o Options) check() error {
	switch {
	case len(validation.IsDNS1123Subdomain(o.Release))+len(validation.IsValidLabelValue(o.Release)) > 0:
		return fmt.Errorf("--release is %q: give the name that helm list shows", o.Release)
	case o.Release == ourRelease:
		return fmt.Errorf("--release is %q, the name that legate is to be installed under: give consul-k8s's", o.Release)
	case len(validation.IsDNS1123Label(o.Namespace)) > 0:
		return fmt.Errorf("--namespace is %q: give the namespace that helm list shows", o.Namespace)
	case o.Chart == "" || strings.HasPrefix(o.Chart, "-"):
		return fmt.Errorf("--chart is %q: give a directory, an archive or a reference", o.Chart)
	}
	return nil
}

// withoutLine drops a line number, which would be of our text and not of the user's.
func withoutLine(err error) error {
	if where, fault, ok := strings.Cut(err.Error(), ": "); ok && strings.HasPrefix(where, "line ") {
		return errors.New(fault)
	}
	return err
}
