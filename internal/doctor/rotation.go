package doctor

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/legate-k8s/legate/internal/consul"
	"github.com/legate-k8s/legate/internal/contract"
)

// trustedCAs returns what the pod's init container reported, or nil if it has not finished.
func trustedCAs(pod *corev1.Pod) []string {
	if done := initStatus(pod).State.Terminated; done != nil {
		if fingerprints, found := strings.CutPrefix(done.Message, contract.TrustedCAs); found {
			return strings.Fields(fingerprints)
		}
	}
	return nil
}

func (e *exam) checkPodCAs(ctx context.Context) finding {
	bundle, err := e.values.CACertPEM()
	if !e.values.Global.TLS.Enabled || bundle == "" && err == nil {
		return unused("global.tls.caCert is not set")
	}
	pods, listErr := e.listPods(ctx)
	if err := cmp.Or(err, listErr); err != nil {
		return unchecked("%v", err)
	}
	wanted := consul.Fingerprints(bundle)
	var lagging []string
	for _, pod := range pods {
		if pod.cas != nil && slices.ContainsFunc(wanted, func(ca string) bool { return !slices.Contains(pod.cas, ca) }) {
			lagging = append(lagging, pod.namespace+"/"+pod.name)
		}
	}
	if len(lagging) > 0 {
		return oldCA.with(lagging...)
	}
	return ok("every running pod has the bundle's %s", count(len(wanted), "CA"))
}
