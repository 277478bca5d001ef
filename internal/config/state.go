package config

import (
	"cmp"
	"fmt"
	"regexp"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// State is the controller's reconciling of the legate.consul kinds.
type State struct {
	Enabled bool `json:"enabled"`
	// Owner is the name in the marks. See StateOwner.
	Owner string `json:"owner"`
	// Interval is how often Consul is read for drift.
	Interval time.Duration `json:"interval"`
	// Monitor runs the checks of external services.
	Monitor bool      `json:"monitor"`
	ACLs    StateACLs `json:"acls"`
}

// StateACLs turns on the kinds whose authors are root in Consul.
type StateACLs struct {
	Enabled bool `json:"enabled"`
	// SecretNamespace is the only one whose Secrets tokens are read from or written to.
	SecretNamespace string `json:"secretNamespace"`
}

func defaultState() State { return State{Interval: 30 * time.Second, Monitor: true} }

// StateOwner returns the owner of what the controller makes.
func (v *Values) StateOwner() string { return cmp.Or(v.State.Owner, v.Global.Name) }

var stateOwner = regexp.MustCompile(`^[a-z0-9][a-z0-9_.-]{0,62}$`)

// CheckStateOwner returns an error that reads on from the name of the setting.
func CheckStateOwner(owner string) error {
	if !stateOwner.MatchString(owner) {
		return fmt.Errorf("is %q: use up to 63 lower-case letters, digits, dashes, dots and underscores", owner)
	}
	return nil
}

func (v *Values) checkState(c *checker) {
	state := &v.State
	err := CheckStateOwner(state.Owner)
	c.that(state.Owner == "" || err == nil, "state.owner %v", err)
	c.that(state.Interval >= time.Second, "state.interval is %s: use at least 1s", state.Interval)
	c.that(state.ACLs.SecretNamespace == "" || len(validation.IsDNS1123Label(state.ACLs.SecretNamespace)) == 0,
		"state.acls.secretNamespace is %q: give the name of a namespace", state.ACLs.SecretNamespace)
}
