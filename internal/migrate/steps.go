package migrate

import (
	_ "embed"
	"fmt"
	"strings"
	"text/template"

	appsv1 "k8s.io/api/apps/v1"
	"mvdan.cc/sh/v3/syntax"
	"sigs.k8s.io/yaml"

	"github.com/legate-k8s/legate/internal/config"
)

// ValuesFile is where the steps expect legate's values.
const ValuesFile = "legate-values.yaml"

//go:embed steps.tmpl
var stepsText string

// facts is what the steps are made from. Each text is either a name that
// Kubernetes would accept, or quoted for a shell.
type facts struct {
	notes
	Release, Namespace, Name, Chart string
	Ours, File, Label               string
	Agents, ACLs, DNS               bool
	// Strategy is the type of their DaemonSet's updateStrategy.
	Strategy appsv1.DaemonSetUpdateStrategyType
}

// move is one node's change of hands.
type move struct {
	facts
	// From and To select the agents' pods, and Owner is the label's new value.
	From, To, Owner string
}

func (f facts) TheirPods() string { return "release=" + f.Release + ",component=client" }

func (f facts) OurPods(component string) string {
	return "app.kubernetes.io/instance=" + f.Ours + ",app.kubernetes.io/component=" + component
}

func (f facts) Over() move { return move{f, f.TheirPods(), f.OurPods("client"), ourRelease} }
func (f facts) Back() move { return move{f, f.OurPods("client"), f.TheirPods(), nodeTheirs} }

func (m *migration) report(values *config.Values) (string, error) {
	chart, err := syntax.Quote(m.Chart, syntax.LangPOSIX)
	if err != nil {
		return "", fmt.Errorf("--chart cannot go in a command: %w", err)
	}
	known := facts{
		notes: m.notes, Release: m.Release, Namespace: m.Namespace, Name: values.Global.Name, Chart: chart,
		Ours: ourRelease, File: ValuesFile, Label: NodeLabel, Strategy: m.theirStrategy(),
		Agents: values.ClientEnabled(), ACLs: values.Global.ACLs.ManageSystemACLs, DNS: values.DNSEnabled(),
	}
	number := 0
	steps, err := template.New("steps").Funcs(template.FuncMap{"step": func() string {
		number++
		return fmt.Sprintf("Step %d.", number)
	}}).Parse(stepsText)
	if err != nil {
		return "", err
	}
	var report strings.Builder
	err = steps.Execute(&report, known)
	return strings.TrimSpace(report.String()) + "\n", err
}

func (m *migration) theirStrategy() appsv1.DaemonSetUpdateStrategyType {
	var strategy appsv1.DaemonSetUpdateStrategy
	err := yaml.Unmarshal([]byte(getText(m.theirs, "client.updateStrategy")), &strategy)
	if err == nil && strategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
		return strategy.Type
	}
	return appsv1.RollingUpdateDaemonSetStrategyType
}
