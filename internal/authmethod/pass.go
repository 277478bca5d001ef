package authmethod

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/consul/api"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/consul"
)

// pass is one round of work, with one Consul server and one set of settings.
type pass struct {
	*Settings
	*Options
	owner
	client *api.Client
	memory *memory
	// notices is what the operator should hear of, though the pass went on.
	notices []notice
	// settling is set once this pass has made an account or its rights, which take a moment to hold.
	settling bool
}

// memory carries over between a Watcher's passes. Losing it loses no safety.
type memory struct {
	// owned holds the identities of objects that were seen to be ours, so that
	// one is still restored after an edit that erased its mark.
	owned sync.Map
	// policies holds policies by ID, since Consul lists them without their rules.
	policies sync.Map
	stage    atomic.Pointer[stageStart]
}

func newPass(ctx context.Context, settings *Settings, options *Options, remembered *memory) (*pass, error) {
	system, err := settings.Kube.Metadata.Resource(namespaces).Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading the namespace kube-system at %s, whose UID identifies the cluster: %w", settings.Kube.config.Host, err)
	}
	return newPassFor(ctx, string(system.UID), settings, options, remembered)
}

func newPassFor(ctx context.Context, uid string, settings *Settings, options *Options, remembered *memory) (*pass, error) {
	client, err := settings.Consul.Connect(ctx)
	if err != nil {
		return nil, failed("connecting to Consul", err)
	}
	return &pass{
		Settings: settings, Options: options, client: client, memory: remembered,
		owner: owner{cluster: settings.Values.Cluster(), uid: uid},
	}, nil
}

// change is one write to Consul.
type change struct {
	text string
	do   func(*api.WriteOptions) error
}

// apply stops at the first failure, because later changes rely on earlier ones.
func (p *pass) apply(ctx context.Context, changes ...change) error {
	for _, c := range changes {
		if !p.DryRun {
			if err := c.do(writing(ctx)); err != nil {
				return failed("trying to "+c.text, err)
			}
		}
		p.Changed(c.text)
	}
	return nil
}

func (p *pass) notify(reason, format string, args ...any) {
	p.notices = append(p.notices, notice{reason: reason, message: fmt.Sprintf(format, args...)})
}

func (p *pass) remember(id string) { p.memory.owned.Store(id, true) }

// owns reports whether an object is this cluster's. One without a mark is if
// it once had ours, or if objects of ours refer to it.
func (p *pass) owns(id, description string, referred bool) bool {
	if p.marked(description) {
		p.remember(id)
		return true
	}
	_, remembered := p.memory.owned.Load(id)
	return !isMarked(description) && (remembered || referred)
}

func reading(ctx context.Context) *api.QueryOptions { return new(api.QueryOptions).WithContext(ctx) }

func writing(ctx context.Context) *api.WriteOptions { return new(api.WriteOptions).WithContext(ctx) }

// failed explains an error from Consul.
func failed(doing string, err error) error { return fmt.Errorf("%s: %w", doing, consul.Diagnose(err)) }

// last keeps the error of an API call that also returns an object and its meta.
func last[T any](_ T, _ *api.WriteMeta, err error) error { return err }

// second keeps the error of an API call that also returns its meta.
func second(_ *api.WriteMeta, err error) error { return err }
