package state

import (
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/internal/consul"
)

// ErrStale says that Consul changed between a plan and its writes. Nothing was
// overwritten, and a new plan shows what changed.
var ErrStale = errors.New("it changed in Consul after the plan was made")

// haltError is a failure that every further request would meet too.
type haltError struct{ error }

func (e haltError) Unwrap() error { return e.error }

func halts(err error) bool { return errors.As(err, new(haltError)) }

// failed explains an error from Consul. It returns nil for nil.
func failed(action string, err error) error {
	if err == nil {
		return nil
	}
	// The client drops the status of a refused transaction.
	if body, ok := strings.CutPrefix(err.Error(), "Failed request: "); ok {
		err = api.StatusError{Code: 500, Body: body}
	}
	switch problem := consul.Diagnose(err); {
	case problem.Class == consul.TokenNotFound:
		return haltError{fmt.Errorf("%s: Consul does not know the token: it has expired, was deleted or is from other servers (%w). "+
			"Supply a valid one", action, err)}
	case isDenied(err):
		return fmt.Errorf("%s: the token lacks a right: %w", action, err)
	case problem.Class == consul.ACLsDisabled:
		return fmt.Errorf("%s: these servers run without ACLs: %w", action, err)
	case problem.Class == consul.Unknown || problem.Class == consul.WrongDatacenter || problem.Hop != consul.HopConsul && problem.Hop != consul.HopServers:
		return fmt.Errorf("%s: %w", action, err)
	default:
		return haltError{fmt.Errorf("%s: %w", action, problem)}
	}
}

func isDenied(err error) bool {
	return err != nil && strings.Contains(err.Error(), "Permission denied")
}

// hidden is for an object that is missing from an answer which Consul filtered.
func hidden(right string) error {
	return fmt.Errorf("it may exist, but Consul hid some results from this token: give the token %s", right)
}

const maxFaults = 20

// summarize joins errors, up to a number that someone would read.
func summarize(faults []error) error {
	if more := len(faults) - maxFaults; more > 0 {
		faults = append(faults[:maxFaults:maxFaults], fmt.Errorf("and %d more", more))
	}
	return errors.Join(faults...)
}
