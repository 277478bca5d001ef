package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/consul/api"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/authmethod"
	"github.com/legate-k8s/legate/internal/consul"
)

// stage is how far a request to a server got.
type stage int

const (
	stageAddress stage = iota
	stageTLS
	stageLeader
	stageDone
)

// Any other class of failure comes after a reply from Consul.
var stages = map[consul.Class]stage{
	consul.Unreachable: stageAddress, consul.NotConsul: stageAddress, consul.WrongScheme: stageAddress, consul.Throttled: stageAddress,
	consul.UntrustedServer: stageTLS, consul.WrongServerName: stageTLS, consul.ExpiredServer: stageTLS, consul.NeedsClientCert: stageTLS,
}

// attempt is one server's answer when asked for its leader.
type attempt struct {
	options consul.Options
	url     string
	reached stage
	err     error
}

// checkAddress asks each server on its own, where a pod would stop at the first that works.
func (e *exam) checkAddress(ctx context.Context) finding {
	var targets []consul.Options
	for _, server := range e.connection.Servers {
		addresses, err := e.behindService(ctx, server)
		if err != nil {
			return noServers.because("%v", err)
		}
		for _, address := range addresses {
			options := *e.connection
			options.Servers = []string{address}
			if host, _, _ := consul.SplitAddress(server); address != server {
				options.ServerName = cmp.Or(options.ServerName, host)
			}
			targets = append(targets, options)
		}
	}
	if len(targets) == 0 {
		return unchecked("the settings name no server by host or address: set CONSUL_HTTP_ADDR")
	}
	e.attempts = each(targets, func(options consul.Options) attempt { return ask(ctx, options) })
	return e.judgeStage(stageAddress)
}

func ask(ctx context.Context, options consul.Options) attempt {
	result := attempt{options: options, url: options.Servers[0], reached: stageDone}
	// A token that is revoked must not pass for a fault of the server.
	options.Token = ""
	servers, err := consul.NewServers(options)
	if err != nil {
		result.url, result.reached, result.err = "a server", stageAddress, err
		return result
	}
	defer servers.Close()
	result.url = servers.URLs()[0]
	if _, result.err = servers.Connect(ctx); result.err != nil {
		var known bool
		if result.reached, known = stages[consul.Diagnose(result.err).Class]; !known {
			result.reached = stageLeader
		}
	}
	return result
}

func (e *exam) judgeStage(at stage) finding {
	var findings []finding
	for _, a := range e.attempts {
		switch {
		case a.reached > at:
			findings = append(findings, ok("%s", a.url))
		case a.reached == at:
			findings = append(findings, diagnosed(a.url, a.err))
		}
	}
	if len(findings) == 0 {
		return unchecked("no server got this far")
	}
	return worst(findings...)
}

func (e *exam) checkTLS(context.Context) finding {
	switch found := e.judgeStage(stageTLS); {
	case found.status != OK:
		return found
	case !slices.ContainsFunc(e.attempts, func(a attempt) bool { return strings.HasPrefix(a.url, "https://") }):
		return unused("the servers are reached by plain HTTP")
	case e.connection.SkipVerify:
		return unchecked("CONSUL_HTTP_SSL_VERIFY is false")
	default:
		return found
	}
}

func (e *exam) checkLeader(ctx context.Context) finding {
	if i := slices.IndexFunc(e.attempts, func(a attempt) bool { return a.reached == stageDone }); i >= 0 {
		e.connection = &e.attempts[i].options
		if err := e.connect(ctx, e.connection.Token); err != nil {
			return diagnosed(e.attempts[i].url, err)
		}
	}
	return e.judgeStage(stageLeader)
}

func (e *exam) connect(ctx context.Context, token string) error {
	options := *e.connection
	options.Token = token
	servers, err := consul.NewServers(options)
	if err != nil {
		return err
	}
	client, err := servers.Connect(ctx)
	if err == nil {
		e.servers, e.client = servers, client
	}
	return err
}

func (e *exam) checkToken(ctx context.Context) finding {
	token, missing := e.operatorToken(ctx)
	if token == "" {
		return missing
	}
	var self *api.ACLToken
	err := e.connect(ctx, token)
	if err == nil {
		self, _, err = e.client.ACL().TokenReadSelf(reading(ctx))
	}
	if err == nil {
		_, _, err = e.client.ACL().AuthMethodList(reading(ctx))
	}
	if err != nil {
		// The later hops then see what a pod without a token would.
		return diagnosed("listing the auth methods", errors.Join(err, e.connect(ctx, "")))
	}
	if e.view, err = authmethod.NewView(ctx, e.settings()); err != nil {
		return unchecked("%v", err)
	}
	return ok("accessor %s reads ACLs", self.AccessorID)
}

// localService reads a name that can only be a Service of this cluster. Under another
// domain, such as svc.clusterset.local, a Service of that name here may be anyone's.
func localService(host string) (name, namespace string, local bool) {
	labels := strings.SplitN(strings.TrimSuffix(host, "."), ".", 3)
	if len(labels) < 3 || labels[2] != "svc" && labels[2] != "svc.cluster.local" {
		return "", "", false
	}
	return labels[0], labels[1], true
}

// behindService replaces a Service's name, which resolves only in the cluster
// and to one server at a time, by its endpoints. It keeps any other address.
func (e *exam) behindService(ctx context.Context, address string) ([]string, error) {
	host, port, _ := consul.SplitAddress(address)
	name, namespace, local := localService(host)
	if !local {
		return []string{address}, nil
	}
	service, err := e.kube.Client.CoreV1().Services(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%s: %w", host, err)
	}
	var list *discoveryv1.EndpointSliceList
	if err == nil && service.Spec.ClusterIP == corev1.ClusterIPNone {
		list, err = e.kube.Client.DiscoveryV1().EndpointSlices(namespace).List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service.Name})
	}
	if err != nil || list == nil {
		return []string{address}, nil //nolint:nilerr // DNS may know it.
	}
	var addresses []string
	for _, slice := range list.Items {
		for _, endpoint := range slice.Endpoints {
			if ready := endpoint.Conditions.Ready; ready != nil && !*ready || len(endpoint.Addresses) == 0 {
				continue
			}
			ip := endpoint.Addresses[0]
			if port != 0 {
				ip = net.JoinHostPort(ip, strconv.Itoa(port))
			}
			addresses = append(addresses, ip)
		}
	}
	if len(addresses) == 0 {
		return nil, fmt.Errorf("the Service %s/%s has no endpoints", namespace, name)
	}
	return addresses, nil
}
