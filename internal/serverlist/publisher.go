// Package serverlist is the controller's part of discovery. It keeps the
// EndpointSlices of two headless Services true to the auto-join strings, and has
// the servers join the agents that have lost them.
package serverlist

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/discover/query"
)

// patience bounds one lookup, and one round of calls to the API server.
const patience = 30 * time.Second

// Publisher resolves the strings. Each has EndpointSlices of its own, so one
// that fails keeps its last good answer, through a restart too, while the others go on.
type Publisher struct {
	Values  *config.Values
	Kube    kubernetes.Interface
	Lookup  query.LookupFunc
	Events  record.EventRecorder
	Metrics *Metrics
	Log     *slog.Logger

	// said is the last thing reported about each string, which is not repeated.
	said map[string]string
	// lastGood restores a slice that is deleted while its lookup fails.
	lastGood map[string][]netip.Addr
}

// list is one of the two keys, and the Service that stands for its strings.
type list struct {
	key, service string
	portName     string
	port         int
	// gossips means that agents join this Service.
	gossips bool
	queries []query.Query
}

type answer struct {
	servers []query.Server
	err     error
}

// Start implements manager.Runnable.
func (p *Publisher) Start(ctx context.Context) error {
	p.said, p.lastGood = map[string]string{}, map[string][]netip.Addr{}
	wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
		if err := p.pass(ctx); err != nil && ctx.Err() == nil {
			p.Metrics.errors.WithLabelValues("publish").Inc()
			p.Log.Error("Cannot publish the servers; pods keep the last list", "error", err)
		}
	}, p.Values.Discovery.Interval, 0.1, true)
	return nil
}

func (p *Publisher) pass(ctx context.Context) error {
	d := &p.Values.Discovery
	hosts, join, err := d.Queries()
	if err != nil {
		return err
	}
	lists := []list{
		{config.HostsKey, d.Service, "api", p.Values.ExternalServers.HTTPSPort, len(p.Values.Client.Join) == 0, hosts},
		{config.JoinKey, d.JoinService(), "gossip", d.GossipPort, true, join},
	}
	answers := make([][]answer, len(lists))
	var lookups sync.WaitGroup
	for i, l := range lists {
		answers[i] = make([]answer, len(l.queries))
		for j, q := range l.queries {
			lookups.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, patience)
				defer cancel()
				answers[i][j].servers, answers[i][j].err = p.Lookup(ctx, q)
			})
		}
	}
	lookups.Wait()

	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for i, l := range lists {
		if len(l.queries) > 0 && ctx.Err() == nil {
			err = errors.Join(err, p.publish(ctx, l, answers[i]))
		}
	}
	return err
}

func (p *Publisher) publish(ctx context.Context, l list, answers []answer) error {
	service, err := p.Kube.CoreV1().Services(p.Values.Discovery.Namespace).Get(ctx, l.service, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("reading the Service for %s, which the chart makes: %w", l.key, err)
	}
	stored, err := readSlices(ctx, p.Kube, service)
	if err != nil {
		return err
	}
	var faults error
	complete := true
	for i, answer := range answers {
		entry := l.service + "-" + strconv.Itoa(i)
		p.Metrics.lookups.WithLabelValues(entry, outcome(answer.err)).Inc()
		addresses := p.lastGood[entry]
		if answer.err == nil {
			addresses = ips(answer.servers)
		} else if reason := outcome(answer.err); p.isNews(entry, reason) {
			p.warn(service, reason, fmt.Sprintf("%s: %v. The last good list stays.", l.key, answer.err))
		}
		complete = complete && answer.err == nil
		if addresses == nil {
			stored.keep(entry)
			continue
		}
		if err := stored.put(ctx, entry, addresses, l); err != nil {
			faults, complete = errors.Join(faults, err), false
			if p.isNews(entry, "NotPublished") {
				p.warn(service, "NotPublished", err.Error())
			}
			continue
		}
		if answer.err == nil {
			p.published(service, l, entry, answer.servers)
		}
	}
	// What a removed string found may be all that pods have, until the others answer.
	if complete {
		return stored.prune(ctx)
	}
	return faults
}

func (p *Publisher) published(service *corev1.Service, l list, entry string, servers []query.Server) {
	addresses := ips(servers)
	p.lastGood[entry] = addresses
	p.Metrics.servers.WithLabelValues(entry).Set(float64(len(addresses)))
	p.Metrics.lastSuccess.WithLabelValues(entry).SetToCurrentTime()
	if !p.isNews(entry, fmt.Sprint(servers)) {
		return
	}
	p.Log.Info("Found the servers", "for", l.key, "addresses", addresses)
	p.Events.Eventf(service, corev1.EventTypeNormal, "Found", "%s: %v", l.key, addresses)
	port := p.Values.Discovery.GossipPort
	if i := slices.IndexFunc(servers, func(s query.Server) bool { return s.Port != 0 && int(s.Port) != port }); l.gossips && i >= 0 {
		p.warn(service, "PortDiffers", fmt.Sprintf(
			"%s gave %s, but agents join on port %d: if that is the servers' gossip port, set discovery.gossipPort to it.", l.key, servers[i].Address(0), port))
	}
}

func (p *Publisher) isNews(entry, state string) bool {
	// A lasting fault is told again before its event expires.
	state += time.Now().Truncate(30 * time.Minute).String()
	news := p.said[entry] != state
	p.said[entry] = state
	return news
}

func (p *Publisher) warn(service *corev1.Service, reason, message string) {
	p.Log.Warn(message, "reason", reason)
	p.Events.Event(service, corev1.EventTypeWarning, reason, message)
}

// outcome is an event's reason and a metric's label.
func outcome(err error) string {
	switch {
	case err == nil:
		return "Found"
	case errors.Is(err, query.ErrNoMatch):
		return "NoServersFound"
	}
	return "LookupFailed"
}

func ips(servers []query.Server) []netip.Addr {
	addresses := make([]netip.Addr, len(servers))
	for i, server := range servers {
		addresses[i] = server.IP
	}
	return slices.Compact(addresses)
}
