package doctor

import (
	"context"
	"fmt"
	"net"
	"regexp"
	"strings"

	"github.com/hashicorp/consul/api"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/consul"
)

// dnsCheck is walked only with dns.enabled.
var dnsCheck = check{"dns", "Consul's names in the cluster's DNS", noProbe, []need{leader}, (*exam).checkDNS}

func (e *exam) checkDNS(ctx context.Context) finding {
	token := e.checkDNSToken(ctx)
	if token.status == Failed {
		return token
	}
	if e.release == "" {
		return unchecked("it needs the release, to find its DNS Service")
	}
	service, err := e.kube.Client.CoreV1().Services(e.namespace).Get(ctx, e.release+"-dns", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return dnsNoAnswer.because("%v", err)
	} else if err != nil {
		return unchecked("%v", err)
	}
	if e.InCluster {
		return e.resolveBothWays(ctx, service.Spec.ClusterIP)
	}
	return worst(token, e.findStanza(ctx, service.Spec.ClusterIP))
}

func (e *exam) checkDNSToken(ctx context.Context) finding {
	if !e.values.Global.ACLs.ManageSystemACLs {
		return finding{}
	}
	path := e.values.Cluster().DNSTokenPath()
	entry, _, err := e.client.KV().Get(path, reading(ctx))
	if err != nil {
		return unchecked("the DNS token at %s could not be read: %v", path, err)
	}
	if entry == nil {
		return dnsTokenMissing.because("there is nothing at %s", path)
	}
	servers, _, err := e.client.Catalog().Service("consul", "", (&api.QueryOptions{Token: string(entry.Value)}).WithContext(ctx))
	if err != nil && consul.Diagnose(err).Class != consul.TokenNotFound {
		return unchecked("trying the DNS token: %v", err)
	}
	if len(servers) == 0 {
		return dnsTokenMissing.because("the token at %s cannot see the service consul", path)
	}
	return ok("the DNS token reads the catalog")
}

// resolveBothWays asks the Service itself first, to tell its fault from the forwarding's.
func (e *exam) resolveBothWays(ctx context.Context, ip string) finding {
	name := "consul.service." + strings.TrimSuffix(e.values.Global.Domain, ".") + "."
	lookUp := func(resolver *net.Resolver) error {
		ctx, cancel := context.WithTimeout(ctx, e.Timeout)
		defer cancel()
		_, err := resolver.LookupHost(ctx, name)
		return err
	}
	direct := &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(ip, "53"))
	}}
	if lookUp(direct) != nil {
		return dnsNoAnswer.because("%s does not resolve at %s", name, ip)
	}
	if err := lookUp(net.DefaultResolver); err != nil {
		return dnsNotForwarded.because("%s answers, but: %v", ip, err)
	}
	return ok("%s resolves in this pod", name)
}

// findStanza is the best that can be done from outside, where the ClusterIP means nothing.
func (e *exam) findStanza(ctx context.Context, ip string) finding {
	var read []string
	for _, name := range []string{"coredns", "coredns-custom", "kube-dns"} {
		configMap, err := e.kube.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			continue
		}
		if regexp.MustCompile(`[\s"]` + regexp.QuoteMeta(ip) + `[\s":\]]`).MatchString(fmt.Sprint(configMap.Data)) {
			return ok("kube-system/%s forwards to %s; run legate doctor in a pod for a real lookup", name, ip)
		}
		read = append(read, "kube-system/"+name)
	}
	if len(read) == 0 {
		return unchecked("the cluster's DNS has no ConfigMap that can be read: run legate doctor in a pod for a real lookup")
	}
	return dnsNotForwarded.because("%s is not in %s", ip, strings.Join(read, " or "))
}
